// Calls that block only the goroutine.
//
// Each names the Async method of a generated stub, and takes the stub or a pointer to it. The server gets the context's
// deadline. Cancelling the context ends the call on both sides, as CANCELLED or DEADLINE_EXCEEDED. A reply that is
// missing or does not parse is INTERNAL.
//
// One unary call for each processor starts at a time, so that goroutines do not queue on gRPC's locks with a thread
// each. One that has waited 50 ms for its turn starts regardless. Beside gRPC's own threads, all clients together have
// one for every four processors, up to eight.
//
// `settings` is for metadata, credentials and the like. It serves one call, and must outlive it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>

#include "tern/grpc/internal/client_call.h"
#include "tern/grpc/result.h"

namespace tern::rpc {

// settings.AddMetadata, but throws std::invalid_argument where that would end the process. A key is made of a-z, 0-9
// and "-_.", and a value is printable ASCII unless the key ends in "-bin".
void add_metadata(grpc::ClientContext& settings, const std::string& key, const std::string& value);

// A call with a stream of requests, of replies, or both. It can be moved, and its methods may be called from several
// goroutines at once. Destroying it before finish() cancels the call.
template <typename Request, typename Reply, bool kWrites, bool kReads>
class [[nodiscard]] Stream {
  using Rpc = std::conditional_t<
      !kWrites, grpc::ClientAsyncReader<Reply>,
      std::conditional_t<!kReads, grpc::ClientAsyncWriter<Request>, grpc::ClientAsyncReaderWriter<Request, Reply>>>;
  using Call = internal::StreamingCall<Rpc, Reply, kWrites, kReads>;

 public:
  // Not for users.
  template <typename Start>
  Stream(const Context& context, grpc::ClientContext* settings, Start start)
      : call_(std::make_unique<Call>(context, settings, start)) {}

  // Waits while the server is behind. False if the call is over, and finish() says why.
  bool write(const Request& request) const
    requires kWrites
  {
    return call_->write(request);
  }

  // Ends the requests. Reading goes on.
  void close_write() const
    requires kWrites
  {
    call_->close_write();
  }

  // Empty after the last reply or a failure, and finish() says which.
  std::optional<Reply> read() const
    requires kReads
  {
    return call_->read();
  }

  // Ends the requests, and waits for the outcome. Replies that were not read are dropped.
  [[nodiscard]] grpc::Status finish() const
    requires kReads
  {
    return call_->finish();
  }
  Result<Reply> finish() const
    requires(!kReads)
  {
    const grpc::Status& status = call_->finish();
    return {status, call_->sole_reply()};
  }

  // Wakes the methods that are waiting.
  void cancel() const { call_->cancel(); }

 private:
  std::unique_ptr<Call> call_;
};

template <typename Request, typename Reply>
using ServerStream = Stream<Request, Reply, false, true>;
template <typename Request, typename Reply>
using ClientStream = Stream<Request, Reply, true, false>;
template <typename Request, typename Reply>
using BidiStream = Stream<Request, Reply, true, true>;

// A method that takes one request. Returns a Result<Reply>, or a ServerStream.
template <auto kMethod, typename Stub, typename Shape = internal::Shape<decltype(kMethod)>>
  requires(!Shape::kWrites)
auto call(Stub&& stub, const typename Shape::Request& request, const Context& context = {},
          grpc::ClientContext* settings = nullptr) {
  using Reply = typename Shape::Reply;
  if constexpr (Shape::kReads) {
    return ServerStream<typename Shape::Request, Reply>(
        context, settings, [&](grpc::ClientContext* used, Reply* /*reply*/, grpc::CompletionQueue* queue, void* tag) {
          return std::invoke(kMethod, stub, used, request, queue, tag);
        });
  } else {
    const internal::ClientCall outgoing(context, settings);
    internal::Completion finished;
    grpc::Status status;
    Reply reply;
    internal::mark_unread(reply);
    auto turn = outgoing.await_turn();
    const auto reader = std::invoke(kMethod, stub, outgoing.settings(), request, internal::ClientCall::queue());
    if constexpr (internal::only_prepares<kMethod>()) reader->StartCall();
    reader->Finish(&reply, &status, finished.tag());
    turn.reset();
    const bool ok = finished.wait();
    status = outgoing.explain(std::move(status), ok, reply);
    return Result<Reply>(std::move(status), std::move(reply));
  }
}

// A method that takes a stream of requests. Returns a ClientStream or a BidiStream.
template <auto kMethod, typename Stub, typename Shape = internal::Shape<decltype(kMethod)>>
  requires(Shape::kWrites)
auto call(Stub&& stub, const Context& context = {}, grpc::ClientContext* settings = nullptr) {
  using Reply = typename Shape::Reply;
  return Stream<typename Shape::Request, Reply, true, Shape::kReads>(
      context, settings,
      [&](grpc::ClientContext* used, [[maybe_unused]] Reply* reply, grpc::CompletionQueue* queue, void* tag) {
        if constexpr (Shape::kReads) {
          return std::invoke(kMethod, stub, used, queue, tag);
        } else {
          return std::invoke(kMethod, stub, used, reply, queue, tag);
        }
      });
}

}  // namespace tern::rpc
