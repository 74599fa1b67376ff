// The agent in this process, against real gRPC clients. TLS and signals need a second process: see tests/dashboards.
#include "tern/agent.h"

#include <gmock/gmock.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <list>
#include <thread>

#include "helpers/directory.h"
#include "tern/support/address.h"
#include "tern/tern.h"
#include "tern/v1/agent.grpc.pb.h"

namespace tern {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using grpc::StatusCode;
using testing::HasSubstr;

constexpr const char* kToken = "the-right-token";
constexpr const char* kWatch = "/tern.v1.Agent/Watch";

std::shared_ptr<grpc::Channel> channel_to(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // A small, fixed window, so that a client that stops reading soon stops the sender.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1024);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

// Sends any bytes to any method, and expects one reply at most.
StatusCode call(const std::string& address, const std::string& method, const std::string& request,
                const std::string& authorization = "") {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + 30s);
  if (!authorization.empty()) context.AddMetadata("authorization", authorization);
  const grpc::Slice bytes(request);
  const grpc::ByteBuffer sent(&bytes, 1);
  grpc::ByteBuffer reply;
  auto code = std::make_shared<std::promise<StatusCode>>();
  grpc::GenericStub stub(channel_to(address));
  stub.UnaryCall(&context, method, {}, &sent, &reply,
                 [code](const grpc::Status& status) { code->set_value(status.error_code()); });
  return code->get_future().get();
}

std::vector<std::string> every_method() {
  const auto* service = v1::WatchRequest::descriptor()->file()->service(0);
  std::vector<std::string> methods;
  for (int i = 0; i < service->method_count(); ++i) {
    methods.push_back("/tern.v1.Agent/" + std::string(service->method(i)->name()));
  }
  return methods;
}

class Watcher {
 public:
  explicit Watcher(const std::string& address, const v1::WatchRequest& request = {})
      : stub_(v1::Agent::NewStub(channel_to(address))) {
    context_.AddMetadata("authorization", std::string("Bearer ") + kToken);
    stream_ = stub_->Watch(&context_, request);
  }

  bool read() {
    if (!stream_->Read(&batch)) return false;
    if (batch.has_gap()) gaps.push_back(batch.gap());
    all.MergeFrom(batch);
    return true;
  }

  bool read_through(uint64_t cycle) {
    while (all.cycles().empty() || all.cycles().rbegin()->number() < cycle) {
      if (!read()) return false;
    }
    return true;
  }

  StatusCode finish() {
    while (read()) continue;
    return stream_->Finish().error_code();
  }

  void cancel() { context_.TryCancel(); }

  // Whether cycles and gaps cover every number from `first` on, each once and in order.
  bool accounts_for_all_from(uint64_t first) const {
    auto gap = gaps.begin();
    for (const v1::Cycle& cycle : all.cycles()) {
      if (gap != gaps.end() && gap->first_cycle() == first) first = gap++->last_cycle() + 1;
      if (cycle.number() != first++) return false;
    }
    return gap == gaps.end();
  }

  v1::WatchResponse batch;
  v1::WatchResponse all;
  std::vector<v1::Gap> gaps;

 private:
  std::unique_ptr<v1::Agent::Stub> stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReader<v1::WatchResponse>> stream_;
};

// Returns the number of the last one.
uint64_t run_cycles(size_t count) {
  for (size_t i = 0; i < count; ++i) collect();
  return mem_stats().num_gc;
}

class AgentTest : public testing::Test {
 protected:
  using Environment = std::initializer_list<std::pair<const char*, std::string>>;

  static Result<Agent> start(Environment variables = {}) {
    for (const char* name : {"AGENT", "TOKEN", "TOKEN_FILE", "TLS_CERT", "TLS_KEY", "TLS_CA"}) {
      unsetenv(("TERN_" + std::string(name)).c_str());
    }
    for (const auto& [name, value] : variables) setenv(name, value.c_str(), 1);
    return start_agent();
  }

  static Result<Agent> start_at(const std::string& address) {
    return start({{"TERN_AGENT", address}, {"TERN_TOKEN", kToken}});
  }

  static std::string refusal(Environment variables) { return start(variables).error().message(); }

  std::string path(const char* name) const { return directory_ / name; }

  std::string file(const char* name, const std::string& contents) const {
    std::ofstream(path(name)) << contents;
    return path(name);
  }

 private:
  const test::TemporaryDirectory directory_;
};

TEST_F(AgentTest, ListensByDefaultOnAnOwnerOnlySocketThatItRemoves) {
  const fs::path socket = support::default_socket_path(geteuid(), getpid());
  const mode_t mask = umask(0);
  {
    const auto agent = start();
    EXPECT_EQ(agent->address(), "unix:" + socket.string());
    EXPECT_EQ(fs::status(socket).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    EXPECT_EQ(fs::status(socket.parent_path()).permissions(), fs::perms::owner_all);
    EXPECT_TRUE(Watcher(agent->address()).read());
  }
  umask(mask);
  EXPECT_FALSE(fs::exists(socket));
}

TEST_F(AgentTest, OffIsASuccessThatServesNothing) {
  for (const char* off : {" Off ", "0", "false"}) {
    const auto agent = start({{"TERN_AGENT", off}});
    EXPECT_EQ(agent->address(), "");
    EXPECT_FALSE(fs::exists(support::default_socket_path(geteuid(), getpid())));
  }
}

TEST_F(AgentTest, DoesNotAttachItsCaller) {
  std::thread([] {
    EXPECT_TRUE(start());
    EXPECT_EQ(base::Thread::current(), nullptr);
  }).join();
}

TEST_F(AgentTest, StartsAndStopsInAGoroutine) {
  run([] {
    const auto agent = start();
    EXPECT_TRUE(blocking([&] { return Watcher(agent->address()).read(); }));
  });
}

TEST_F(AgentTest, SendsTheBacklogAndThenEachCycleUnrounded) {
  const uint64_t backlog = run_cycles(3);
  const auto agent = start();
  Watcher watcher(agent->address());
  ASSERT_TRUE(watcher.read_through(backlog));
  EXPECT_EQ(watcher.all.process().pid(), getpid());
  EXPECT_EQ(watcher.all.process().name(), "agent_test");

  const auto kept = make<std::array<char, 100'000>>();
  ASSERT_TRUE(watcher.read_through(run_cycles(1)));
  CycleRecord record;
  ASSERT_EQ(read_cycles(backlog, {&record, 1}), 1U);
  const v1::Cycle& cycle = *watcher.all.cycles().rbegin();
  EXPECT_EQ(cycle.trigger(), v1::TRIGGER_FORCED);
  EXPECT_EQ(cycle.mark_ns(), record.mark_time);
  EXPECT_EQ(cycle.start_unix_ns(), record.start_unix);
  EXPECT_EQ(cycle.heap_marked_bytes(), record.heap_marked);
  EXPECT_GE(cycle.heap_marked_bytes(), sizeof *kept);
  EXPECT_TRUE(watcher.accounts_for_all_from(watcher.all.cycles(0).number()));
}

TEST_F(AgentTest, SamplesEachSecond) {
  const auto agent = start();
  const uint64_t cycles = run_cycles(2);
  Watcher watcher(agent->address());
  while (watcher.all.samples_size() < 2 || watcher.all.samples().rbegin()->num_gc() < cycles)
    ASSERT_TRUE(watcher.read());
  const v1::Sample& second = watcher.all.samples(1);
  EXPECT_EQ(second.number(), watcher.all.samples(0).number() + 1);
  EXPECT_GE(second.uptime_ns() - watcher.all.samples(0).uptime_ns(), 1'000'000'000);
  EXPECT_EQ(second.procs(), max_procs());
  EXPECT_GT(second.resident_bytes(), 1U << 20);
}

TEST_F(AgentTest, ResumesAfterTheGivenCycleOnlyForTheSameRun) {
  const auto agent = start();
  const uint64_t last = run_cycles(5);
  Watcher first(agent->address());
  ASSERT_TRUE(first.read_through(last));

  v1::WatchRequest request;
  request.set_instance(first.all.process().instance());
  request.set_after_cycle(last - 2);
  request.set_after_sample(UINT64_MAX);
  Watcher resumed(agent->address(), request);
  ASSERT_TRUE(resumed.read_through(last));
  EXPECT_TRUE(resumed.accounts_for_all_from(last - 1));
  EXPECT_EQ(resumed.all.samples_size(), 0);

  request.set_instance("an earlier run");
  Watcher restarted(agent->address(), request);
  ASSERT_TRUE(restarted.read_through(last));
  EXPECT_TRUE(restarted.accounts_for_all_from(1));
}

TEST_F(AgentTest, AWatcherThatStopsReadingDelaysNobodyAndThenSeesAGap) {
  const auto agent = start();
  Watcher stalled(agent->address());
  ASSERT_TRUE(stalled.read_through(run_cycles(1)));

  // The ring, and more than the connection holds.
  const uint64_t last = run_cycles(kCycleHistory + 1500);
  Watcher late(agent->address());
  ASSERT_TRUE(late.read());
  EXPECT_LT(late.batch.ByteSizeLong(), 64U << 10) << "a long backlog comes in chunks";
  ASSERT_TRUE(late.read_through(last));
  EXPECT_EQ(late.gaps.size(), 0U);
  EXPECT_TRUE(late.accounts_for_all_from(last - kCycleHistory + 1));

  ASSERT_TRUE(stalled.read_through(last));
  EXPECT_GE(stalled.gaps.size(), 1U);
  EXPECT_TRUE(stalled.accounts_for_all_from(stalled.all.cycles(0).number()));
}

TEST_F(AgentTest, StopsWithinASecondDespiteOpenAndStalledStreams) {
  auto agent = start_at("127.0.0.1:0");
  Watcher stalled(agent->address());
  ASSERT_TRUE(stalled.read());
  run_cycles(200);
  const auto start = std::chrono::steady_clock::now();
  *agent = Agent();
  EXPECT_LT(std::chrono::steady_clock::now() - start, 1s);
  EXPECT_NE(stalled.finish(), StatusCode::OK);
}

TEST_F(AgentTest, RefusesCallsPastItsLimitAndRecovers) {
  const auto agent = start();
  std::list<Watcher> watchers;
  while (watchers.emplace_back(agent->address()).read()) ASSERT_LE(watchers.size(), 64U);
  EXPECT_EQ(watchers.size(), 65U);
  EXPECT_EQ(watchers.back().finish(), StatusCode::RESOURCE_EXHAUSTED);
  watchers.front().cancel();
  while (!Watcher(agent->address()).read()) sleep(20ms);
}

TEST_F(AgentTest, ASecondAgentOnOneAddressFailsAndTheFirstServesOn) {
  for (const std::string& address : {std::string("127.0.0.1:0"), std::string("localhost:0"), "unix:" + path("a")}) {
    const auto first = start_at(address);
    const auto second = start_at(first->address());
    EXPECT_EQ(second.error(), std::errc::address_in_use);
    EXPECT_THAT(second.error().message(), HasSubstr("TERN_AGENT"));
    EXPECT_TRUE(Watcher(first->address()).read());
  }
}

TEST_F(AgentTest, NeverRemovesAFileThatIsNotItsSocket) {
  EXPECT_FALSE(start_at("unix:" + file("precious", "data")));
  EXPECT_EQ(fs::file_size(path("precious")), 4U);
  {
    const auto agent = start_at("unix:" + path("socket"));
    fs::rename(path("precious"), path("socket"));
  }
  EXPECT_EQ(fs::file_size(path("socket")), 4U);
}

TEST_F(AgentTest, AForkedChildLeavesItsParentsAgentAlone) {
  auto agent = start();
  const pid_t child = fork();
  if (child == 0) {
    *agent = Agent();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(Watcher(agent->address()).read());
}

TEST_F(AgentTest, RefusesUnsafeOrMistakenSettingsWithTheMend) {
  const std::pair<const char*, std::string> tcp{"TERN_AGENT", "127.0.0.1:0"};
  const std::pair<const char*, std::string> token{"TERN_TOKEN", kToken};
  const std::string certificate = file("cert", "-----BEGIN CERTIFICATE-----\n");
  EXPECT_THAT(refusal({tcp}), HasSubstr("set TERN_TOKEN or TERN_TOKEN_FILE"));
  EXPECT_THAT(refusal({tcp, {"TERN_TOKEN", "  "}}), HasSubstr("set TERN_TOKEN or"));
  for (const char* beyond : {"0.0.0.0:0", ":0", "[::]:0"}) {
    EXPECT_THAT(refusal({{"TERN_AGENT", beyond}, token}), HasSubstr("set TERN_TLS_CERT and TERN_TLS_KEY"));
  }
  EXPECT_THAT(refusal({tcp, token, {"TERN_TLS_CA", certificate}}), HasSubstr("set TERN_TLS_CERT and"));
  EXPECT_THAT(refusal({tcp, token, {"TERN_TLS_CERT", certificate}}), HasSubstr("set both"));
  EXPECT_THAT(refusal({tcp, token, {"TERN_TLS_KEY", certificate}}), HasSubstr("holds no private key"));
  EXPECT_THAT(refusal({tcp, token, {"TERN_TLS_KEY", file("key", "-----BEGIN ENCRYPTED PRIVATE KEY-----")}}),
              HasSubstr("passphrase"));
  EXPECT_THAT(refusal({tcp, token, {"TERN_TOKEN_FILE", file("token", "t")}}), HasSubstr("unset one"));
  EXPECT_THAT(refusal({tcp, {"TERN_TOKEN_FILE", path("missing")}}), HasSubstr("No such file"));
  EXPECT_THAT(refusal({tcp, {"TERN_TOKEN_FILE", file("empty", "\n")}}), HasSubstr("is empty"));
  EXPECT_THAT(refusal({tcp, {"TERN_TOKEN_FILE", "/dev/zero"}}), HasSubstr("larger than"));
  EXPECT_THAT(refusal({tcp, {"TERN_TOKEN", "two\nlines"}}), HasSubstr("one line"));
  EXPECT_THAT(refusal({{"TERN_AGENT", "7071"}}), HasSubstr("unix:PATH, HOST:PORT or off"));
  EXPECT_THAT(refusal({{"TERN_AGENT", "unix:" + path("missing/socket")}}), HasSubstr("No such file"));
}

TEST_F(AgentTest, EveryMethodNeedsTheTokenOverPlaintext) {
  const auto agent =
      start({{"TERN_AGENT", "127.0.0.1:0"}, {"TERN_TOKEN_FILE", file("t", kToken + std::string("\r\n"))}});
  for (const std::string& method : every_method()) {
    for (const char* wrong : {"", "Bearer", "Bearer the-right", "Bearer the-right-token2", "Basic the-right-token"}) {
      EXPECT_EQ(call(agent->address(), method, "", wrong), StatusCode::UNAUTHENTICATED) << method << ' ' << wrong;
    }
  }
  EXPECT_TRUE(Watcher(agent->address()).read());
}

TEST_F(AgentTest, MalformedAndOversizedRequestsFailAlone) {
  const auto agent = start();
  Watcher bystander(agent->address());
  EXPECT_EQ(call(agent->address(), "/tern.v1.Agent/Nothing", ""), StatusCode::UNIMPLEMENTED);
  v1::WatchRequest huge;
  huge.set_instance(std::string(1 << 20, 'x'));
  for (const std::string& method : every_method()) {
    EXPECT_EQ(call(agent->address(), method, "\xff\xff\xff\xff"), StatusCode::INTERNAL) << method;
    EXPECT_THAT(call(agent->address(), method, huge.SerializeAsString()),
                testing::AnyOf(StatusCode::RESOURCE_EXHAUSTED, StatusCode::CANCELLED))
        << method;
  }
  EXPECT_TRUE(bystander.read_through(run_cycles(1)));
}

TEST_F(AgentTest, NoReplyHoldsASecretFromTheHeapOrTheEnvironment) {
  const std::string secret = "hunter2-planted";
  const auto planted = make<std::array<char, 64>>();
  secret.copy(planted->data(), planted->size());
  const auto agent = start({{"TERN_AGENT", "127.0.0.1:0"}, {"TERN_TOKEN", kToken}, {"DATABASE_PASSWORD", secret}});
  Watcher watcher(agent->address());
  ASSERT_TRUE(watcher.read_through(run_cycles(1)));
  const std::string replies = watcher.all.SerializeAsString();
  EXPECT_THAT(replies, HasSubstr("agent_test"));
  EXPECT_THAT(replies, Not(HasSubstr(secret)));
  EXPECT_THAT(replies, Not(HasSubstr(kToken)));
}

TEST_F(AgentTest, SharesNoServiceWithTheHostsOwnServer) {
  constexpr const char* kHealth = "/grpc.health.v1.Health/Check";
  constexpr const char* kReflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::EnableDefaultHealthCheckService(true);
  auto agent = start_at("127.0.0.1:0");

  const std::string host_address = "unix:" + path("host");
  grpc::ServerBuilder builder;
  const auto host = builder.AddListeningPort(host_address, grpc::InsecureServerCredentials()).BuildAndStart();
  EXPECT_EQ(call(host_address, kWatch, ""), StatusCode::UNIMPLEMENTED);
  for (const char* method : {kHealth, kReflection}) {
    EXPECT_EQ(call(agent->address(), method, ""), StatusCode::UNIMPLEMENTED) << method;
    EXPECT_EQ(call(host_address, method, ""), StatusCode::OK) << method;
  }
  *agent = Agent();
  EXPECT_EQ(call(host_address, kHealth, ""), StatusCode::OK);
}

}  // namespace
}  // namespace tern
