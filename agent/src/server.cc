#include "server.h"

#include <absl/cleanup/cleanup.h>
#include <grpc/grpc.h>
#include <grpcpp/ext/health_check_service_server_builder_option.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <grpcpp/version_info.h>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "profile/profile_kind.h"
#include "profile/profiler.h"
#include "resources.h"
#include "snapshot/capture.h"
#include "tern/base/fatal.h"
#include "tern/base/fields.h"
#include "tern/gc/control.h"
#include "tern/proto/status.h"
#include "tern/support/doorman.h"
#include "tern/support/error.h"
#include "tern/support/socket.h"
#include "tern/support/text.h"
#include "tern/v1/agent.grpc.pb.h"
#include "tunables.h"
#include "unix_listener.h"
#include "watch_cursor.h"

namespace tern::agent {
namespace {

using namespace std::chrono_literals;
using support::Address;
using support::bind_tcp;
using support::BoundSocket;
using support::Error;

constexpr int kMaxCalls = 64;  // Each has a thread.
constexpr int kMaxRequestBytes = 16 << 10;
constexpr size_t kMaxBufferBytes = size_t{64} << 20;
// How soon a waiting watcher notices a sample, a cancellation or the shutdown. A cycle wakes it at once.
constexpr base::Nanos kWatchPoll = 100 * base::kMillisecond;
// The cycles of this long share a message, however fast they come. Watchers keep one beat, so that they disturb the
// service together and find each other's code in the CPU's caches.
constexpr base::Nanos kBatchWindow = 35 * base::kMillisecond;
constexpr auto kShutdownGrace = 300ms;
constexpr size_t kChunkBytes = size_t{256} << 10;
constexpr base::Nanos kLongestProfile = 3600 * base::kSecond;

// For the log. gRPC 1.51 names a unix socket's connection by its descriptor, and 1.83 says only that it is one.
std::string caller_of(const grpc::ServerContext& context) {
  const std::string peer = context.peer();
  if (peer.starts_with("unix")) return "a local client";
  if (!peer.starts_with("fd:")) return support::printable(peer.substr(peer.find(':') + 1));
  ucred credentials{};
  socklen_t size = sizeof credentials;
  const int fd = base::to_integer<int>(peer.substr(3)).value_or(-1);
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return "a local client";
  return support::format("pid %d of uid %u", credentials.pid, credentials.uid);
}

// Every call goes through run(). gRPC's own hook for this, the auth metadata processor, aborts on plaintext.
class Guard {
 public:
  Guard(const ServerSettings& settings, support::Doorman& doorman)
      : open_(settings.address.is_unix()), token_(settings.token), doorman_(doorman) {}

  template <class Call>
  grpc::Status run(const grpc::ServerContext& context, Call call) {
    if (!open_ && !has_token(context)) return {grpc::StatusCode::UNAUTHENTICATED, "the token is missing or wrong"};
    const absl::Cleanup leave = [this] { --calls_; };
    if (++calls_ > kMaxCalls) {
      return {grpc::StatusCode::RESOURCE_EXHAUSTED,
              "the agent is serving its limit of " + std::to_string(kMaxCalls) + " calls"};
    }
    try {
      if (!open_) {
        const std::string peer = context.peer();
        doorman_.trust(peer.substr(peer.find(':') + 1));
      }
      return call();
    } catch (const std::exception& failure) {
      const Error error = Error::from(failure);
      return {proto::status_code(error.kind()), error.what()};
    }
  }

 private:
  bool has_token(const grpc::ServerContext& context) const {
    const auto header = context.client_metadata().find("authorization");
    return header != context.client_metadata().end() &&
           support::token_matches(support::bearer_token({header->second.data(), header->second.size()}), token_);
  }

  const bool open_;  // The socket's mode has checked the caller.
  const std::string token_;
  support::Doorman& doorman_;
  std::atomic<int> calls_ = 0;
};

class Service final : public v1::Agent::Service {
 public:
  Service(const ServerSettings& settings, support::Doorman& doorman, const Sampler& sampler, Tunables& tunables)
      : guard_(settings, doorman), control_(settings.control), sampler_(sampler), tunables_(tunables) {}

  void stop() { stopping_ = true; }

  grpc::Status Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                     grpc::ServerWriter<v1::WatchResponse>* writer) override {
    return guard_.run(*context, [&]() -> grpc::Status {
      WatchCursor cursor(sampler_, *request);
      v1::WatchResponse batch;
      while (!context->IsCancelled()) {
        const bool last_round = stopping_;  // Read first, so that the batch has every cycle from before the stop.
        const bool news = cursor.next(batch);
        if (news && !writer->Write(batch)) break;
        if (cursor.behind()) continue;
        if (last_round) return {grpc::StatusCode::UNAVAILABLE, proto::kAgentStopped};
        cursor.wait_for_cycle(kWatchPoll);
        if (news) std::this_thread::sleep_for(std::chrono::nanoseconds(kBatchWindow - base::now() % kBatchWindow));
      }
      return grpc::Status::CANCELLED;
    });
  }

  grpc::Status Stats(grpc::ServerContext* context, const v1::StatsRequest* request,
                     v1::StatsResponse* response) override {
    return guard_.run(*context, [&] {
      *response->mutable_process() = sampler_.process();
      *response->mutable_sample() = sampler_.measure(request->fresh_ledger());
      *response->mutable_details() = measure_details();
      if (request->survival()) *response->mutable_survival() = sampler_.survival();
      if (!sampler_.process().preloaded()) tunables_.describe(*response->mutable_settings());
      return grpc::Status::OK;
    });
  }

  grpc::Status Profile(grpc::ServerContext* context, const v1::ProfileRequest* request,
                       grpc::ServerWriter<v1::ProfileChunk>* writer) override {
    return guard_.run(*context, [&] {
      const ProfileOrder order = checked_order(*request);
      if (request->collect_first()) run_collection(*context, false);
      const ProfileFile file = run_profiler(order, rest_for(*context, request->duration_ns()));
      v1::ProfileChunk chunk;
      for (const std::string& note : file.notes) chunk.add_notes(note);
      for (size_t offset = 0; offset == 0 || offset < file.data.size(); offset += kChunkBytes) {
        chunk.set_data(file.data.substr(offset, kChunkBytes));
        if (!writer->Write(chunk)) return grpc::Status::CANCELLED;
        chunk.clear_notes();
      }
      return grpc::Status::OK;
    });
  }

  grpc::Status Latency(grpc::ServerContext* context, const v1::LatencyRequest* /*request*/,
                       v1::LatencyResponse* response) override {
    return guard_.run(*context, [&] {
      require_runtime();
      const std::vector<base::Nanos> waits = scheduling_latencies(rest_for(*context, base::kSecond));
      const auto percentile = [&](size_t percent) {
        return waits.empty() ? 0 : waits[(waits.size() - 1) * percent / 100];
      };
      *response->mutable_process() = sampler_.process();
      response->set_unix_ns(base::unix_time());
      response->set_waits(waits.size());
      response->set_median_ns(percentile(50));
      response->set_p90_ns(percentile(90));
      response->set_p99_ns(percentile(99));
      response->set_longest_ns(percentile(100));
      return grpc::Status::OK;
    });
  }

  grpc::Status Snapshot(grpc::ServerContext* context, const v1::SnapshotRequest* /*request*/,
                        grpc::ServerWriter<v1::SnapshotChunk>* writer) override {
    return guard_.run(*context, [&] {
      v1::SnapshotChunk chunk;
      snapshot::capture(sampler_.process(), sampler_.measure(),
                        [&](proto::snapshot::ChunkKind kind, std::string_view bytes) {
                          chunk.set_kind(static_cast<uint32_t>(kind));
                          chunk.set_data(bytes.data(), bytes.size());
                          if (stopping_ || !writer->Write(chunk))
                            throw Error("the agent has stopped", std::errc::operation_canceled);
                        });
      return grpc::Status::OK;
    });
  }

  grpc::Status Collect(grpc::ServerContext* context, const v1::CollectRequest* request,
                       v1::CollectResponse* response) override {
    return guard_.run(*context, [&] {
      *response->mutable_before() = sampler_.measure();
      run_collection(*context, request->release());
      *response->mutable_after() = sampler_.measure();
      return grpc::Status::OK;
    });
  }

  grpc::Status Set(grpc::ServerContext* context, const v1::SetRequest* request, v1::SetResponse* response) override {
    return guard_.run(*context, [&] {
      require_control();
      require_runtime();
      tunables_.change(*request, caller_of(*context));
      tunables_.describe(*response->mutable_settings());
      return grpc::Status::OK;
    });
  }

 private:
  Rest rest_for(const grpc::ServerContext& context, base::Nanos length) const {
    return [this, &context, end = base::now() + length](base::Nanos at_most) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(at_most, end - base::now())));
      if (stopping_ || context.IsCancelled()) throw Error("the agent has stopped", std::errc::operation_canceled);
      return base::now() < end;
    };
  }

  void require_control() const {
    if (control_) return;
    throw Error("control over TCP is off; start the service with TERN_CONTROL=1", std::errc::permission_denied);
  }

  void require_runtime() const {
    if (!sampler_.process().preloaded()) return;
    throw Error(
        "it runs on Tern's malloc alone, without the collector or goroutines; try a heap, allocs or cpu profile",
        std::errc::not_supported);
  }

  ProfileOrder checked_order(const v1::ProfileRequest& request) const {
    const ProfileKind kind = to_kind(request.kind());
    if (request.duration_ns() < 0 || request.duration_ns() > kLongestProfile) {
      throw Error("a profile may last at most " + support::format_duration(kLongestProfile));
    }
    if (kind != ProfileKind::heap && kind != ProfileKind::allocs && kind != ProfileKind::cpu) require_runtime();
    return {.kind = kind, .timed = request.duration_ns() > 0, .debug = request.debug()};
  }

  void run_collection(const grpc::ServerContext& context, bool release) const {
    require_control();
    if (!sampler_.process().preloaded() && mem_stats().num_gc == 0) check_room_for_first_cycle();
    base::print("tern: collection%s asked for by %s\n", release ? " and release" : "", caller_of(context).c_str());
    if (!sampler_.process().preloaded()) {
      release ? free_os_memory() : collect();
    } else if (release) {
      base::trim_malloc();
    }
  }

  Guard guard_;
  const bool control_;
  const Sampler& sampler_;
  Tunables& tunables_;
  std::atomic<bool> stopping_ = false;
};

// What the host links in, such as reflection, joins every server of the process, and would answer without a token.
class WithoutPlugins final : public grpc::ServerBuilderOption {
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>* plugins) override { plugins->clear(); }
};

void isolate_and_limit(grpc::ServerBuilder& builder) {
  builder.SetOption(std::make_unique<WithoutPlugins>());
  builder.SetOption(std::make_unique<grpc::HealthCheckServiceServerBuilderOption>(nullptr));
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);

  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.SetResourceQuota(grpc::ResourceQuota("tern-agent").Resize(kMaxBufferBytes).SetMaxThreads(2 * kMaxCalls));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 2 * kMaxCalls);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 60'000);
  // Pings in both directions free the thread of a watcher whose machine has vanished.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1'000);
}

std::shared_ptr<grpc::ServerCredentials> credentials(const support::TlsFiles& tls) {
  if (tls.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(tls.authority.empty()
                                                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                                : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.authority;
  options.pem_key_cert_pairs.push_back({tls.key, tls.certificate});
  return grpc::SslServerCredentials(options);
}

// Before 1.57, gRPC stops accepting for good the first time that descriptors run out (CVE-2023-4785). So the agent
// accepts for it there. Not in later versions, which abort if they are handed a connection that has been reset.
constexpr bool kGrpcSurvivesFailedAccept =
    std::pair(GRPC_CPP_VERSION_MAJOR, GRPC_CPP_VERSION_MINOR) >= std::pair(1, 57);

// Like gRPC, it takes IPv6 too on the address 0.0.0.0, where the machine has it.
BoundSocket listen_as_grpc_would(const Address& address) {
  BoundSocket socket;
  try {
    socket = bind_tcp({.path = {}, .host = address.host == "0.0.0.0" ? "::" : address.host, .port = address.port},
                      "TERN_AGENT");
  } catch (const Error&) {
    socket = bind_tcp(address, "TERN_AGENT");
  }
  const int on = 1;  // Connections inherit it.
  setsockopt(socket.fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (listen(socket.fd.get(), SOMAXCONN) == 0) return socket;
  throw Error::from_errno(errno, "cannot listen on " + address.text(), "choose another address with TERN_AGENT");
}

class GrpcServer final : public Server {
 public:
  GrpcServer(const ServerSettings& settings, const Sampler& sampler, Tunables& tunables)
      : address_(settings.address), service_(settings, doorman_, sampler, tunables) {
    if (address_.is_unix()) unix_listener_.emplace(address_.path);
    check_room_for_grpc();
    // Never undone. If a timer thread of gRPC's once failed to start, the last grpc_shutdown waits for it for ever.
    grpc_init();
    grpc::ServerBuilder builder;
    if (address_.is_unix()) {
      server_ = build(builder, settings);
    } else {
      serve_tcp(builder, settings);
    }
  }

  ~GrpcServer() override {
    service_.stop();
    server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  const Address& address() const override { return address_; }
  int listener() const override { return unix_listener_ || doorman_.has_room() ? socket() : -1; }

  void accept() override {
    support::Fd connection(accept4(socket(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!connection) {
      if (errno == EAGAIN || errno == ECONNABORTED) return;
      throw Error::from_errno(errno, "cannot accept a connection");
    }
    check_room_for_connection();
    if (unix_listener_) return grpc::AddInsecureChannelFromFd(server_.get(), connection.release());
    doorman_.admit(connection.get());
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.listener_fd = socket();
    parameters.fd = connection.release();
    acceptor_->HandleNewConnection(&parameters);
  }

 private:
  int socket() const { return unix_listener_ ? unix_listener_->fd() : tcp_listener_.get(); }

  std::unique_ptr<grpc::Server> build(grpc::ServerBuilder& builder, const ServerSettings& settings) {
    isolate_and_limit(builder);
    if (auto server = builder.RegisterService(&service_).BuildAndStart()) return server;
    throw Error("gRPC cannot serve " + address_.text() +
                (settings.tls.key.empty() ? "; choose another address with TERN_AGENT"
                                          : "; check that TERN_TLS_KEY is the key of TERN_TLS_CERT"));
  }

  void serve_tcp(grpc::ServerBuilder& builder, const ServerSettings& settings) {
    // A trial bind, because gRPC does not say why it failed, and settles for any one address of a name.
    address_.host = bind_tcp(address_, "TERN_AGENT").address.host;
    const auto tls = credentials(settings.tls);
    int port = 0;
    if (kGrpcSurvivesFailedAccept) {
#ifdef GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS
      // The doorman never sees these connections, so those with a token count too.
      builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS,
                                 static_cast<int>(2 * support::Doorman::most_strangers()));
#endif
      builder.AddListeningPort(address_.text(), tls, &port);
    } else {
      // gRPC reports TLS files that it cannot use only for a port of its own.
      if (grpc::ServerBuilder trial; !settings.tls.key.empty()) {
        const Address any_port{.path = {}, .host = address_.host, .port = 0};
        build(trial.AddListeningPort(any_port.text(), tls), settings)->Shutdown(std::chrono::system_clock::now());
      }
      BoundSocket socket = listen_as_grpc_would(address_);
      tcp_listener_ = std::move(socket.fd);
      port = socket.address.port;
      using Type = grpc::ServerBuilder::experimental_type::ExternalConnectionType;
      acceptor_ = builder.experimental().AddExternalConnectionAcceptor(Type::FROM_FD, tls);
    }
    server_ = build(builder, settings);
    address_.port = static_cast<uint16_t>(port);
  }

  Address address_;
  std::optional<UnixListener> unix_listener_;
  support::Fd tcp_listener_;
  mutable support::Doorman doorman_;
  Service service_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

std::unique_ptr<Server> Server::start(const ServerSettings& settings, const Sampler& sampler, Tunables& tunables) {
  return std::make_unique<GrpcServer>(settings, sampler, tunables);
}

}  // namespace tern::agent
