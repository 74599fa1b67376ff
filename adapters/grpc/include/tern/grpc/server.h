// Servers that run each call's handler on a goroutine of its own. Beside gRPC's own threads, each has one for every
// four processors, up to eight. The agent has a separate server, and neither answers the other's methods.
#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tern/gc/function.h"
#include "tern/grpc/result.h"
#include "tern/sched/context.h"

namespace tern::rpc {

// A call that is being served. Like its Reader and Writer, it lasts until the handler returns.
class Call {
 public:
  // Has the client's deadline. It is cancelled when the client gives up or is lost, when it sends a request that does
  // not parse, when the server stops waiting, and after the handler has returned. At the deadline its error may be
  // canceled or deadline_exceeded, since both sides have a timer.
  virtual const Context& context() const = 0;

  // The first value that the client sent for a key, which is in lower case.
  virtual std::optional<std::string_view> metadata(std::string_view key) const = 0;
  // Headers go out with the first reply, and trailers with the status. Both throw as add_metadata() does.
  virtual void add_header(const std::string& key, const std::string& value) = 0;
  virtual void add_trailer(const std::string& key, const std::string& value) = 0;

  // For the peer's address and identity, and the like.
  virtual grpc::ServerContext& server_context() = 0;

 protected:
  ~Call() = default;
};

namespace internal {

// What the typed wrappers need of a call.
class Exchange : public Call {
 public:
  virtual bool read(google::protobuf::Message& request, const Context& context) = 0;
  virtual bool write(const google::protobuf::Message& reply) = 0;
  virtual void set_sole_reply(const google::protobuf::Message& reply) = 0;

 protected:
  ~Exchange() = default;
};

}  // namespace internal

// A handler's stream of requests. Reader and Writer may be used from several goroutines at once.
template <typename Request>
class Reader {
 public:
  explicit Reader(internal::Exchange& exchange) : exchange_(&exchange) {}  // Not for users.

  // Empty after the last request, and if the call's context or this one is cancelled. The latter loses no request.
  std::optional<Request> read(const Context& context = {}) const {
    std::optional<Request> request(std::in_place);
    if (!exchange_->read(*request, context)) request.reset();
    return request;
  }

 private:
  internal::Exchange* exchange_;
};

// A handler's stream of replies.
template <typename Reply>
class Writer {
 public:
  explicit Writer(internal::Exchange& exchange) : exchange_(&exchange) {}  // Not for users.

  // Waits while the client is behind. False if the call is over.
  bool write(const Reply& reply) const { return exchange_->write(reply); }

 private:
  internal::Exchange* exchange_;
};

namespace internal {

// A handler's second or third parameter.
template <typename T>
struct Side {
  using Message = T;
  static constexpr bool kStreams = false;
};
template <template <typename> typename End, typename T>
struct Side<End<T>> {
  using Message = T;
  static constexpr bool kStreams = true;
};

struct Method {
  std::string service;
  std::string name;
  const google::protobuf::Descriptor* request;
  const google::protobuf::Descriptor* reply;
  bool reads;
  bool writes;
  Function<grpc::Status(Exchange&)> run;
};

template <typename Signature>
struct Adapter {
  static_assert(sizeof(Signature) == 0,
                "a handler takes an rpc::Call&, then a const Request& or an rpc::Reader<Request>, then a Reply& or an "
                "rpc::Writer<Reply>");
};

template <typename Returned, typename In, typename Out>
struct Adapter<std::function<Returned(Call&, In, Out)>> {
  using Input = Side<std::remove_cvref_t<In>>;
  using Output = Side<std::remove_cvref_t<Out>>;
  using Request = typename Input::Message;
  using Reply = typename Output::Message;
  static_assert(Output::kStreams || std::is_same_v<Out, Reply&>, "a handler fills its reply in: take it as Reply&");

  template <typename Handler>
  static grpc::Status run(const Handler& handler, Exchange& exchange) {
    if constexpr (Input::kStreams) {
      Reader<Request> requests(exchange);
      return answer(handler, exchange, requests);
    } else {
      Request request;
      if (!exchange.read(request, {})) return {grpc::StatusCode::INTERNAL, "the call has no request"};
      return answer(handler, exchange, request);
    }
  }

  template <typename Handler>
  static grpc::Status answer(const Handler& handler, Exchange& exchange, std::remove_cvref_t<In>& input) {
    const auto invoke = [&](auto& output) -> grpc::Status {
      if constexpr (std::is_void_v<Returned>) {
        handler(exchange, std::forward<In>(input), output);
        return {};
      } else {
        return handler(exchange, std::forward<In>(input), output);
      }
    };
    if constexpr (Output::kStreams) {
      Writer<Reply> replies(exchange);
      return invoke(replies);
    } else {
      Reply reply;
      grpc::Status status = invoke(reply);
      if (status.ok()) exchange.set_sole_reply(reply);
      return status;
    }
  }
};

class RunningServer;

}  // namespace internal

// The methods that a server answers. Any other is UNIMPLEMENTED.
class Handlers {
 public:
  // `Service` is the class that protoc generated, and `name` is the method's in the .proto file. The handler takes
  //
  //   rpc::Call&,   const Request& or rpc::Reader<Request>,   Reply& or rpc::Writer<Reply>
  //
  // and returns a grpc::Status, or nothing for OK. Many goroutines call it at once. If it throws a StatusError, the
  // client gets that status, and a context's error becomes CANCELLED or DEADLINE_EXCEEDED. Any other exception is
  // written to stderr, and the client gets INTERNAL without its text.
  //
  // Throws std::invalid_argument if there is no such method, the parameters do not match it, or it has a handler.
  template <typename Service, typename Handler>
  Handlers& add(std::string_view name, Handler handler) {
    using Adapter = internal::Adapter<decltype(std::function(handler))>;
    add({.service = Service::service_full_name(),
         .name = std::string(name),
         .request = Adapter::Request::descriptor(),
         .reply = Adapter::Reply::descriptor(),
         .reads = Adapter::Input::kStreams,
         .writes = Adapter::Output::kStreams,
         .run = [handler = std::move(handler)](internal::Exchange& call) { return Adapter::run(handler, call); }});
    return *this;
  }

 private:
  friend class internal::RunningServer;

  void add(internal::Method method);

  std::vector<internal::Method> methods_;
};

// It can be moved. The destructor cancels every call and waits for the handlers, so declare it after what they use.
class [[nodiscard("the server stops when this is destroyed")]] Server {
 public:
  explicit Server(std::unique_ptr<internal::RunningServer> running);  // Not for users.
  Server(Server&& other) noexcept;
  Server& operator=(Server&& other) noexcept;
  ~Server();

  // With the port that the kernel chose, if it was given as 0. Empty if the ports came from a builder.
  const std::string& address() const;

  // Takes no new calls, and waits for those in progress. Once `context` is cancelled, it cancels them. Returns when
  // every handler has, so a handler must leave this to another goroutine. It may be called more than once.
  void shutdown(const Context& context = {}) const;

 private:
  std::unique_ptr<internal::RunningServer> running_;
};

// Both start a server and return at once. They throw std::runtime_error if it cannot start.
//
// `address` is "HOST:PORT", "[IPV6]:PORT", ":PORT" or "unix:PATH".
Server serve(const std::string& address, const std::shared_ptr<grpc::ServerCredentials>& credentials,
             const Handlers& handlers);
// For several ports, limits, interceptors, or services of gRPC's own kinds beside the handlers.
Server serve(grpc::ServerBuilder& builder, const Handlers& handlers);

}  // namespace tern::rpc
