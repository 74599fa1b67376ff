#include "tern/client/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <mutex>

#include "tern/client/uri.h"
#include "tern/proto/status.h"
#include "tern/support/error.h"
#include "tern/support/secrets.h"
#include "tern/v1/agent.grpc.pb.h"

namespace tern::client {
namespace {

using namespace std::chrono_literals;
using Stub = v1::Agent::Stub;

// For an answer that takes no work, and for one that may take a collection or a walk of every goroutine.
constexpr auto kQuickAnswer = 5s;
constexpr auto kSlowAnswer = 5min;

std::string grpc_uri(const support::Address& address) {
  return address.is_unix() ? "unix:" + uri_encode(address.path) : "dns:///" + address.text();
}

// gRPC wraps the one useful phrase in layers of "this failed: ".
std::string innermost_cause(const std::string& message) {
  const size_t colon = message.rfind(": ");
  return message.starts_with("failed to connect") && colon != std::string::npos ? message.substr(colon + 2) : message;
}

}  // namespace

// How to reach and convince one target.
class Client::Dialer {
 public:
  explicit Dialer(const Target& target) : target_(target) {
    if (!target.is_tcp()) return;
    token_ = support::token_from_environment();
    if (token_.empty()) throw support::Error(target.name() + " needs a token: set TERN_TOKEN or TERN_TOKEN_FILE");
    const auto files = support::TlsFiles::from_environment();
    // The token never leaves the machine in the clear.
    tls_ = !target.locate()->is_loopback() || !files.authority.empty() || !files.certificate.empty();
    if (tls_) credentials_ = grpc::SslCredentials({files.authority, files.key, files.certificate});
  }

  // Each call gets a new channel: one that had failed would bring its reconnection backoff, which grows to minutes.
  std::shared_ptr<Stub> dial(const support::Address& address) const {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5'000);  // Despite its name, the time limit of a connect.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    // A fixed window. Tuning it would have the service answer a ping after every batch.
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1 << 20);
    if (address.is_unix() || address.is_loopback()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return v1::Agent::NewStub(grpc::CreateCustomChannel(grpc_uri(address), credentials_, arguments));
  }

  void sign(grpc::ClientContext& context) const {
    if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
  }

  // But a watch's channel is known to work for as long as it lives. Frequent small calls borrow it, which spares the
  // service a connection's buffers and a TLS handshake each time, and gets through when it has no descriptor left.
  void lend(const std::shared_ptr<Stub>& stub) const {
    const std::lock_guard lock(mutex_);
    if (lent_.expired()) lent_ = stub;
  }
  std::shared_ptr<Stub> borrow() const {
    const std::lock_guard lock(mutex_);
    return lent_.lock();
  }

  Failure explain(const grpc::Status& status, bool answered) const {
    if (!target_.locate()) return exited();
    const std::string& name = target_.name();
    const std::string cause = innermost_cause(status.error_message());
    if (answered) return {Failure::Kind::unreachable, "lost " + name + ": " + cause};
    switch (status.error_code()) {
      case grpc::StatusCode::UNAUTHENTICATED:
        return {Failure::Kind::refused, name + " refused the token; set TERN_TOKEN or TERN_TOKEN_FILE to its own"};
      case grpc::StatusCode::UNIMPLEMENTED:
        return {Failure::Kind::refused, name + " speaks gRPC but is not a Tern agent; check the address"};
      case grpc::StatusCode::DEADLINE_EXCEEDED:
        return {Failure::Kind::unreachable,
                name + " did not answer in time; check that it is not stopped, frozen or out of descriptors"};
      case grpc::StatusCode::UNAVAILABLE:
        return {Failure::Kind::unreachable, "cannot reach " + name + ": " + cause + "; " + mend(cause)};
      default:
        if (cause == "Server Threadpool Exhausted") {
          return {Failure::Kind::unreachable,
                  name + " cannot start a thread for the call; see its ulimit -u, ulimit -v and pids.max"};
        }
        return {Failure::Kind::unreachable, name + " failed: " + cause};
    }
  }

  // `body` makes one call with the stub and the context, and returns its status.
  template <class Body>
  void call(std::chrono::nanoseconds patience, const std::stop_token& stop, Body body,
            std::shared_ptr<Stub> stub = {}) const {
    const auto address = target_.locate();
    if (!address) throw support::Error(exited().message, std::errc::host_unreachable);
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + patience);
    sign(context);
    if (!stub) stub = dial(*address);
    const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
    const grpc::Status status = body(*stub, context);
    if (status.ok()) return;
    if (const auto kind = proto::refusal_kind(status.error_code())) {
      throw support::Error(target_.name() + ": " + status.error_message(), *kind);
    }
    throw support::Error(explain(status, false).message, std::errc::host_unreachable);
  }

  Failure exited() const { return {Failure::Kind::exited, "process " + target_.name() + " is not running"}; }

 private:
  std::string mend(const std::string& cause) const {
    const auto mentions = [&](const char* phrase) { return cause.find(phrase) != std::string::npos; };
    if (mentions("Permission denied")) return "only the service's own user and root may connect";
    if (!target_.is_tcp() && (mentions("Socket closed") || mentions("reset by peer") || mentions("Broken pipe")))
      return "the service's log may say why it hung up";
    if (target_.is_pid())
      return "check that it calls tern::start_agent(); if its agent is on TCP, give the address that `tern ps` shows";
    if (!target_.is_tcp() || mentions("Connection refused") || mentions("DNS")) {
      return "check that the service is running, with this address in TERN_AGENT";
    }
    if (!tls_) return "if the agent uses TLS, set TERN_TLS_CA";
    return "check that the agent uses TLS, that TERN_TLS_CA signed its certificate for this host, and for mutual TLS "
           "that TERN_TLS_CERT and TERN_TLS_KEY are a pair that it trusts";
  }

  const Target& target_;
  std::string token_;
  bool tls_ = false;
  std::shared_ptr<grpc::ChannelCredentials> credentials_ = grpc::InsecureChannelCredentials();
  mutable std::mutex mutex_;
  mutable std::weak_ptr<Stub> lent_;
};

Client::Client(Target target) : target_(std::move(target)), dialer_(std::make_unique<Dialer>(target_)) {}
Client::~Client() = default;

Failure Client::watch(const v1::WatchRequest& request, const std::stop_token& stop,
                      const std::function<void(const v1::WatchResponse&)>& receive) const {
  const auto address = target_.locate();
  if (!address) return dialer_->exited();
  grpc::ClientContext context;
  dialer_->sign(context);
  const auto stub = dialer_->dial(*address);
  const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
  const auto stream = stub->Watch(&context, request);
  bool answered = false;
  for (v1::WatchResponse batch; stream->Read(&batch); answered = true) {
    dialer_->lend(stub);
    if (!stop.stop_requested()) receive(batch);
  }
  const grpc::Status status = stream->Finish();
  Failure failure = dialer_->explain(status, answered);
  failure.said_goodbye = answered && status.error_message() == proto::kAgentStopped;
  return failure;
}

v1::StatsResponse Client::stats(const std::stop_token& stop, bool fresh_ledger, bool survival) const {
  v1::StatsRequest request;
  request.set_fresh_ledger(fresh_ledger);
  request.set_survival(survival);
  v1::StatsResponse response;
  dialer_->call(
      kQuickAnswer, stop, [&](Stub& stub, auto& context) { return stub.Stats(&context, request, &response); },
      dialer_->borrow());
  return response;
}

v1::LatencyResponse Client::latency(const std::stop_token& stop) const {
  v1::LatencyResponse response;
  dialer_->call(kSlowAnswer, stop, [&](Stub& stub, auto& context) { return stub.Latency(&context, {}, &response); });
  return response;
}

v1::CollectResponse Client::collect(const v1::CollectRequest& request) const {
  v1::CollectResponse response;
  dialer_->call(kSlowAnswer, {}, [&](Stub& stub, auto& context) { return stub.Collect(&context, request, &response); });
  return response;
}

v1::SetResponse Client::set(const v1::SetRequest& request) const {
  v1::SetResponse response;
  dialer_->call(kQuickAnswer, {}, [&](Stub& stub, auto& context) { return stub.Set(&context, request, &response); });
  return response;
}

void Client::snapshot(const std::stop_token& stop, const std::function<void(const v1::SnapshotChunk&)>& receive) const {
  dialer_->call(kSlowAnswer, stop, [&](Stub& stub, auto& context) {
    const auto stream = stub.Snapshot(&context, {});
    for (v1::SnapshotChunk chunk; stream->Read(&chunk);) receive(chunk);
    return stream->Finish();
  });
}

v1::ProfileChunk Client::profile(const v1::ProfileRequest& request, const std::stop_token& stop) const {
  v1::ProfileChunk whole;
  const auto length = std::min<std::chrono::nanoseconds>(std::chrono::nanoseconds(request.duration_ns()), 24h);
  dialer_->call(length + kSlowAnswer, stop, [&](Stub& stub, auto& context) {
    const auto stream = stub.Profile(&context, request);
    for (v1::ProfileChunk chunk; stream->Read(&chunk);) {
      whole.mutable_data()->append(chunk.data());
      whole.mutable_notes()->MergeFrom(chunk.notes());
    }
    return stream->Finish();
  });
  return whole;
}

}  // namespace tern::client
