#include "tern/grpc/server.h"

#include <google/protobuf/descriptor.h>
#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server.h>

#include <deque>
#include <map>

#include "queue.h"
#include "server_call.h"
#include "tern/sched/timer.h"

namespace tern::rpc {
namespace internal {
namespace {

// What protoc's AsyncService is, but with only the methods that have handlers, so that gRPC refuses the rest.
class Service final : public grpc::Service {
 public:
  void add(const Method& method) {
    const Entry& entry = entries_.emplace_back(Entry{method, '/' + method.service + '/' + method.name});
    AddMethod(
        new grpc::internal::RpcServiceMethod(entry.path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING, nullptr));
  }

  int size() const { return static_cast<int>(entries_.size()); }
  const Method& method(int index) const { return entries_[static_cast<size_t>(index)].method; }

  void request(int index, ServerCall& call, grpc::ServerCompletionQueue& queue, Tag& arrival) {
    RequestAsyncBidiStreaming(index, &call.server_context(), &call.stream(), &queue, &queue, arrival.tag());
  }

 private:
  struct Entry {
    Method method;
    std::string path;
  };

  std::deque<Entry> entries_;
};

// Awaits one method's calls on one queue, until the server shuts down. It counts as a task meanwhile.
class Acceptor final : public Tag {
 public:
  Acceptor(Service& service, int index, grpc::ServerCompletionQueue& queue, WaitGroup& tasks)
      : service_(service), index_(index), queue_(queue), tasks_(tasks) {
    tasks_.add(1);
    await_next();
  }

  void complete(bool has_arrived) override {
    std::unique_ptr<ServerCall> call = std::move(next_);
    if (!has_arrived) {
      call.reset();
      return tasks_.done();
    }
    tasks_.go({.name = service_.method(index_).name}, [call = std::move(call)] { call->serve(); });
    await_next();
  }

 private:
  void await_next() {
    next_ = std::make_unique<ServerCall>(service_.method(index_));
    service_.request(index_, *next_, queue_, *this);
  }

  Service& service_;
  const int index_;
  grpc::ServerCompletionQueue& queue_;
  WaitGroup& tasks_;
  std::unique_ptr<ServerCall> next_;
};

std::string describe(bool streams, const google::protobuf::Descriptor* type) {
  return (streams ? "(stream " : "(") + std::string(type->full_name()) + ")";
}

}  // namespace

class RunningServer {
 public:
  RunningServer(grpc::ServerBuilder& builder, const Handlers& handlers, const std::string& description) {
    for (const Method& method : handlers.methods_) services_[method.service].add(method);
    for (auto& [name, service] : services_) builder.RegisterService(&service);
    while (queues_.size() < queue_count()) queues_.push_back(builder.AddCompletionQueue());
    server_ = builder.BuildAndStart();
    if (!server_) throw std::runtime_error("gRPC cannot serve " + description + "; its log on stderr says why");
    for (const auto& queue : queues_) {
      for (auto& [name, service] : services_) {
        for (int index = 0; index < service.size(); ++index) acceptors_.emplace_back(service, index, *queue, tasks_);
      }
      threads_.push_back(start_draining(*queue));
    }
  }

  ~RunningServer() {
    const Context now = Context().with_cancel();
    now.cancel();
    shutdown(now);
    stopping_.wait();
    server_.reset();
    for (const auto& queue : queues_) queue->Shutdown();
    for (std::thread& thread : threads_) thread.join();
  }

  void shutdown(const Context& context) {
    stop_.call([&] {
      stopping_.go([this] {
        blocking([&] { server_->Shutdown(); });
        tasks_.wait();
        stopped_.close();
      });
      stopping_.go([this] { refuse_stranded_calls(); });
    });
    // More than once, for a connection that comes in before Shutdown has closed the ports.
    constexpr std::chrono::milliseconds kCancelInterval(20);
    for (size_t event = select(on_recv(stopped_), on_recv(context.done())); event != 0;
         event = select(on_recv(stopped_), on_recv(after(kCancelInterval)))) {
      grpc_server_cancel_all_calls(server_->c_server());
    }
  }

  std::string address;

 private:
  // gRPC can queue a call just after Shutdown has emptied the queue. Nobody would answer it, and Shutdown would wait
  // for its connection. But gRPC empties the queue again whenever a channel closes, as one that is opened now does at
  // once.
  void refuse_stranded_calls() {
    constexpr std::chrono::milliseconds kInterval(50);
    while (select(on_recv(stopped_), on_recv(after(kInterval))) != 0) {
      blocking([&] { server_->InProcessChannel({}); });
    }
  }

  std::map<std::string, Service> services_;
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues_;
  std::unique_ptr<grpc::Server> server_;
  WaitGroup tasks_;
  std::deque<Acceptor> acceptors_;
  std::vector<std::thread> threads_;

  Once stop_;
  const Chan<Unit> stopped_{0};
  WaitGroup stopping_;
};

}  // namespace internal

void Handlers::add(internal::Method method) {
  const std::string name = method.service + '.' + method.name;
  const google::protobuf::MethodDescriptor* const declared =
      google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(name);
  if (declared == nullptr) throw std::invalid_argument("there is no gRPC method " + internal::quoted(name));
  const std::string wanted = internal::describe(declared->client_streaming(), declared->input_type()) + " returns " +
                             internal::describe(declared->server_streaming(), declared->output_type());
  const std::string given =
      internal::describe(method.reads, method.request) + " returns " + internal::describe(method.writes, method.reply);
  if (given != wanted) throw std::invalid_argument(name + " is " + wanted + ", but its handler is " + given);
  for (const internal::Method& other : methods_) {
    if (other.service == method.service && other.name == method.name) {
      throw std::invalid_argument(name + " has a handler already");
    }
  }
  methods_.push_back(std::move(method));
}

Server::Server(std::unique_ptr<internal::RunningServer> running) : running_(std::move(running)) {}
Server::Server(Server&& other) noexcept = default;
Server& Server::operator=(Server&& other) noexcept = default;
Server::~Server() = default;

const std::string& Server::address() const { return running_->address; }

void Server::shutdown(const Context& context) const { running_->shutdown(context); }

Server serve(const std::string& address, const std::shared_ptr<grpc::ServerCredentials>& credentials,
             const Handlers& handlers) {
  if (!credentials) throw std::invalid_argument("rpc::serve needs credentials, if only InsecureServerCredentials()");
  const std::string full = address.starts_with(':') ? "[::]" + address : address;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(full, credentials, &port);
  // Or a second server on the port would start, and silently take half the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  auto running = std::make_unique<internal::RunningServer>(builder, handlers, internal::quoted(address));
  const bool is_chosen = full.ends_with(":0") && !full.starts_with("unix");
  running->address = is_chosen ? full.substr(0, full.size() - 1) + std::to_string(port) : full;
  return Server(std::move(running));
}

Server serve(grpc::ServerBuilder& builder, const Handlers& handlers) {
  return Server(std::make_unique<internal::RunningServer>(builder, handlers, "with this builder"));
}

}  // namespace tern::rpc
