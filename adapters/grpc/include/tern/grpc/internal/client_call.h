// The parts that every kind of outgoing call has. Not for users.
#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "tern/grpc/internal/completion.h"
#include "tern/sched/context.h"
#include "tern/sched/semaphore.h"
#include "tern/sched/sync.h"

namespace tern::rpc::internal {

// Gives a ClientContext the deadline and the cancellation of a Context, while it lives.
class ClientCall {
 public:
  struct Release {
    void operator()(Semaphore* turns) const { turns->release(); }
  };
  using Turn = std::unique_ptr<Semaphore, Release>;

  ClientCall(const Context& context, grpc::ClientContext* settings);
  ~ClientCall();
  ClientCall(const ClientCall&) = delete;
  ClientCall& operator=(const ClientCall&) = delete;

  grpc::ClientContext* settings() const { return settings_; }
  static grpc::CompletionQueue* queue();

  // To hold while a call starts. gRPC takes its channel's locks then, and if the kernel pauses their holder, each
  // goroutine that follows blocks and takes a thread. With turns, all but one for each processor park instead.
  Turn await_turn() const;

  // The status to report, given gRPC's.
  grpc::Status explain(grpc::Status status) const;
  // Likewise for a call with one reply, which was marked as unread.
  grpc::Status explain(grpc::Status status, bool ok, const google::protobuf::Message& reply) const;

 private:
  std::optional<grpc::ClientContext> own_settings_;
  grpc::ClientContext* const settings_;
  const Context context_;
  CancelCallback on_cancel_;
  const Chan<Unit> cancelled_{0};  // Closed once on_cancel_ has run.
};

// gRPC reports a message that does not parse as the end of the stream, and a missing reply as an empty one. Parsing
// clears the message first, so a mark in it tells these apart.
void mark_unread(google::protobuf::Message& message);
bool is_unread(const google::protobuf::Message& message);
grpc::Status unparsable_reply();

// The shape of a generated stub's method.
template <typename Method>
struct Shape {
  static_assert(sizeof(Method) == 0, "name the stub's Async method, as in rpc::call<&Greeter::Stub::AsyncGreet>");
};
template <typename Stub, typename In, typename Out>
struct Shape<std::unique_ptr<grpc::ClientAsyncResponseReader<Out>> (Stub::*)(grpc::ClientContext*, const In&,
                                                                             grpc::CompletionQueue*)> {
  using Request = In;
  using Reply = Out;
  static constexpr bool kWrites = false, kReads = false;
};
template <typename Stub, typename In, typename Out>
struct Shape<std::unique_ptr<grpc::ClientAsyncReader<Out>> (Stub::*)(grpc::ClientContext*, const In&,
                                                                     grpc::CompletionQueue*, void*)> {
  using Request = In;
  using Reply = Out;
  static constexpr bool kWrites = false, kReads = true;
};
template <typename Stub, typename In, typename Out>
struct Shape<std::unique_ptr<grpc::ClientAsyncWriter<In>> (Stub::*)(grpc::ClientContext*, Out*, grpc::CompletionQueue*,
                                                                    void*)> {
  using Request = In;
  using Reply = Out;
  static constexpr bool kWrites = true, kReads = false;
};
template <typename Stub, typename In, typename Out>
struct Shape<std::unique_ptr<grpc::ClientAsyncReaderWriter<In, Out>> (Stub::*)(grpc::ClientContext*,
                                                                               grpc::CompletionQueue*, void*)> {
  using Request = In;
  using Reply = Out;
  static constexpr bool kWrites = true, kReads = true;
};

// AsyncX and PrepareAsyncX have one type if X is unary, and gRPC aborts if a call is started twice or never.
template <auto kMethod>
constexpr bool only_prepares() {
  return std::string_view(__PRETTY_FUNCTION__).find("::Stub::PrepareAsync") != std::string_view::npos;
}

// A call with a stream in either direction. `Rpc` is gRPC's reader or writer.
template <typename Rpc, typename Reply, bool kWrites, bool kReads>
class StreamingCall {
 public:
  // `start` gets the settings, a place for a sole reply, the queue and a tag.
  template <typename Start>
  StreamingCall(const Context& context, grpc::ClientContext* settings, Start start) : call_(context, settings) {
    if constexpr (!kReads) mark_unread(reply_);
    rpc_ = start(call_.settings(), &reply_, ClientCall::queue(), sent_.tag());
    can_write_ = can_read_ = sent_.wait();
  }
  ~StreamingCall() {
    if (status_) return;
    cancel();
    if constexpr (kWrites) close_write();
    drain();
    await_status();
  }

  template <typename Request>
  bool write(const Request& request) {
    const std::lock_guard guard(writing_);
    if (!can_write_) return false;
    rpc_->Write(request, sent_.tag());
    return can_write_ = sent_.wait();
  }

  void close_write() {
    const std::lock_guard guard(writing_);
    if (!std::exchange(can_write_, false)) return;
    rpc_->WritesDone(sent_.tag());
    sent_.wait();
  }

  std::optional<Reply> read() {
    const std::lock_guard guard(reading_);
    if (!can_read_) return std::nullopt;
    mark_unread(reply_);
    rpc_->Read(&reply_, received_.tag());
    if (received_.wait()) return std::move(reply_);
    can_read_ = false;
    is_garbled_ = !is_unread(reply_);
    if (is_garbled_) cancel();
    return std::nullopt;
  }

  const grpc::Status& finish() {
    if constexpr (kWrites && kReads) {
      // Both at once: a server may take no more until its replies are read.
      WaitGroup closing;
      closing.go({.inherits = false}, [this] { close_write(); });
      drain();
      closing.wait();
    } else if constexpr (kWrites) {
      close_write();
    } else {
      drain();
    }
    return await_status();
  }

  void cancel() { call_.settings()->TryCancel(); }
  const Reply& sole_reply() const { return reply_; }

 private:
  void drain() {
    if constexpr (kReads) {
      while (read()) {
      }
    }
  }

  const grpc::Status& await_status() {
    const std::lock_guard guard(reading_);
    if (status_) return *status_;
    grpc::Status status;
    rpc_->Finish(&status, received_.tag());
    const bool ok = received_.wait();
    if (!kReads) return status_.emplace(call_.explain(std::move(status), ok, reply_));
    return status_.emplace(is_garbled_ ? unparsable_reply() : call_.explain(std::move(status)));
  }

  ClientCall call_;
  std::unique_ptr<Rpc> rpc_;  // It lies in memory that the ClientContext holds.

  Mutex writing_;
  Completion sent_;
  bool can_write_ = false;

  Mutex reading_;
  Completion received_;
  Reply reply_;
  bool can_read_ = false;
  bool is_garbled_ = false;
  std::optional<grpc::Status> status_;
};

}  // namespace tern::rpc::internal
