// One incoming call, from the request that awaits it to its last completion.
//
// gRPC sees every method as a stream of bytes in each direction, which is what all four kinds are on the wire.
#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include <chrono>
#include <cstdio>
#include <mutex>
#include <system_error>

#include "tern/grpc/internal/completion.h"
#include "tern/grpc/server.h"
#include "tern/sched/select.h"
#include "tern/sched/sync.h"
#include "text.h"

namespace tern::rpc::internal {

class ServerCall final : public Exchange {
 public:
  using Stream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  explicit ServerCall(const Method& method) : method_(method) { settings_.AsyncNotifyWhenDone(ended_.tag()); }

  Stream& stream() { return stream_; }

  // Once the call has arrived. Returns when gRPC has no more use for this object.
  void serve() {
    context_ = ended_.context;
    if (const auto deadline = settings_.deadline(); deadline != std::chrono::system_clock::time_point::max()) {
      context_ = context_.with_timeout(deadline - std::chrono::system_clock::now());
    }
    grpc::Status status = run_handler();
    if (is_garbled_) status = {grpc::StatusCode::INTERNAL, "the request does not parse"};
    if (status.ok() && !method_.writes) {
      stream_.WriteAndFinish(sole_reply_, {}, status, sent_.tag());
    } else {
      stream_.Finish(status, sent_.tag());
    }
    sent_.wait();
    if (is_receiving_) received_.wait();
    ended_.completion.wait();
  }

  const Context& context() const override { return context_; }
  grpc::ServerContext& server_context() override { return settings_; }

  std::optional<std::string_view> metadata(std::string_view key) const override {
    const auto [first, last] = settings_.client_metadata().equal_range({key.data(), key.size()});
    if (first == last) return std::nullopt;
    return std::string_view(first->second.data(), first->second.size());
  }

  void add_header(const std::string& key, const std::string& value) override {
    check_metadata(key, value);
    const std::lock_guard guard(writing_);
    if (has_written_) throw std::logic_error("the header " + quoted(key) + " comes after the first reply");
    settings_.AddInitialMetadata(key, value);
  }

  void add_trailer(const std::string& key, const std::string& value) override {
    check_metadata(key, value);
    const std::lock_guard guard(writing_);
    settings_.AddTrailingMetadata(key, value);
  }

  bool read(google::protobuf::Message& request, const Context& context) override {
    const std::lock_guard guard(reading_);
    if (!can_read_ || context.err() || context_.err()) return false;
    if (!std::exchange(is_receiving_, true)) stream_.Read(&request_, received_.tag());
    const auto note = [&](std::optional<bool> ok) { can_read_ = *ok; };
    if (select(on_recv(received_.outcome(), note), on_recv(context.done()), on_recv(context_.done())) != 0)
      return false;
    is_receiving_ = false;
    if (!can_read_) {
      await_news_of_cancellation();
      return false;
    }
    if (Codec::Deserialize(&request_, &request).ok()) return true;
    is_garbled_ = true;
    context_.cancel();
    return false;
  }

  bool write(const google::protobuf::Message& reply) override {
    const grpc::ByteBuffer bytes = serialize(reply);
    const std::lock_guard guard(writing_);
    if (!can_write_) return false;
    has_written_ = true;
    stream_.Write(bytes, sent_.tag());
    return can_write_ = sent_.wait();
  }

  void set_sole_reply(const google::protobuf::Message& reply) override { sole_reply_ = serialize(reply); }

 private:
  using Codec = grpc::SerializationTraits<google::protobuf::Message>;

  // Completes when the status has gone out, or the call is cancelled.
  struct End final : Tag {
    void complete(bool ok) override {
      context.cancel();
      completion.complete(ok);
    }

    const Context context = Context().with_cancel();
    Completion completion;
  };

  static grpc::ByteBuffer serialize(const google::protobuf::Message& reply) {
    grpc::ByteBuffer bytes;
    bool is_owned = false;
    if (const grpc::Status status = Codec::Serialize(reply, &bytes, &is_owned); !status.ok()) throw StatusError(status);
    return bytes;
  }

  // A read fails alike at the end of the requests and on cancellation, whose tag may be queued just after. A handler
  // must not take half an upload for the whole, so this sends one more read through the transport and the queue.
  void await_news_of_cancellation() {
    stream_.Read(&request_, received_.tag());
    received_.wait();
  }

  grpc::Status run_handler() {
    try {
      return method_.run(*this);
    } catch (const StatusError& failure) {
      return failure.status().ok() ? report("a StatusError whose code is OK") : failure.status();
    } catch (const std::system_error& failure) {
      if (failure.code() == Error::canceled) return {grpc::StatusCode::CANCELLED, "Cancelled"};
      if (failure.code() == Error::deadline_exceeded) return {grpc::StatusCode::DEADLINE_EXCEEDED, "Deadline Exceeded"};
      return report(quoted(failure.what()));
    } catch (const std::exception& failure) {
      return report(quoted(failure.what()));
    } catch (...) {
      return report("something that is no std::exception");
    }
  }

  // The text stays here, since it may hold what a client should not see.
  grpc::Status report(const std::string& what) const {
    std::fprintf(stderr, "tern: the handler of %s/%s threw %s\n", method_.service.c_str(), method_.name.c_str(),
                 what.c_str());
    return {grpc::StatusCode::INTERNAL, "the handler failed"};
  }

  const Method& method_;
  End ended_;
  Context context_;
  grpc::ServerContext settings_;
  Stream stream_{&settings_};

  Mutex reading_;
  Completion received_;
  grpc::ByteBuffer request_;
  bool can_read_ = true;
  bool is_receiving_ = false;  // A read that was given up goes on, for the next.
  bool is_garbled_ = false;

  Mutex writing_;
  Completion sent_;
  grpc::ByteBuffer sole_reply_;
  bool can_write_ = true;
  bool has_written_ = false;
};

}  // namespace tern::rpc::internal
