// Descriptors, threads and memory run out under the agent, which must never stop its host.
#include <gmock/gmock.h>
#include <tern/agent.h>
#include <tern/tern.h>

#include <cstdlib>
#include <string>

#include "examples/server.h"
#include "soak/scenario.h"

namespace tern::soak {
namespace {

using example_test::shell;

// More descriptors than an agent takes, and on a small machine more threads.
constexpr int kEnough = 16;

std::string ask(const std::string& verb, pid_t pid, const std::string& arguments = "") {
  const example_test::Finished command = shell(TERN_PROGRAM " " + verb + " " + std::to_string(pid) + " " + arguments);
  return command.status == 0 ? "ok" : command.output;
}

void use_the_default_socket() {
  setenv("TERN_AGENT", "on", 1);
  setenv("TERN_RECORD", "off", 1);
}

// Whether or not an agent can start in the shortage, one serves after it.
void start_during_and_after(const auto& cause_shortage) {
  use_the_default_socket();
  run([] {});
  Result<Agent> agent = [&] {
    [[maybe_unused]] const auto shortage = cause_shortage();
    return start_agent();
  }();
  threads_left = kPlenty;
  if (!agent) {
    EXPECT_THAT(agent.error().message(), testing::HasSubstr("ulimit"));
    agent = start_agent();
  }
  EXPECT_EQ(ask("stats", getpid()), "ok");
}

TEST(AgentExhaustion, ItStartsWithFewDescriptorsOrNamesTheLimit) {
  for (int spare = 0; spare < kEnough; ++spare) {
    SCOPED_TRACE(spare);
    expect_to_survive(
        [=] { start_during_and_after([=] { return Lowered(RLIMIT_NOFILE, descriptor_limit_leaving(spare)); }); });
  }
}

TEST(AgentExhaustion, ItStartsWithFewThreadsOrNamesTheLimit) {
  for (int spare = 0; spare < kEnough; ++spare) {
    SCOPED_TRACE(spare);
    expect_to_survive([=] { start_during_and_after([=] { return threads_left = spare; }); });
  }
}

TEST(AgentExhaustion, ItStartsWithLittleMemoryOrNamesTheLimit) {
  for (const size_t mebibytes : {0, 1, 3, 10, 30, 60, 90, 100, 110, 120, 200}) {
    SCOPED_TRACE(mebibytes);
    expect_to_survive([=] {
      start_during_and_after([=] { return Lowered(RLIMIT_DATA, bytes_in_use("VmData:") + (mebibytes << 20)); });
    });
  }
}

// gRPC counts a timer thread that failed to start, and waits for it when it shuts down.
TEST(AgentExhaustion, ItStopsAfterAShortageOfThreads) {
  expect_to_survive([] {
    use_the_default_socket();
    const Result<Agent> agent = start_agent();
    threads_left = 0;
    EXPECT_THAT(ask("stats", getpid()), testing::HasSubstr("ulimit -u"));
    threads_left = 1;  // For the call, which lasts until a timer fires.
    ask("top", getpid(), "--count 2");
    threads_left = kPlenty;
    EXPECT_EQ(ask("stats", getpid()), "ok");
  });
}

TEST(AgentExhaustion, CallsSucceedWithFewDescriptorsOrNameTheLimitAndRecover) {
  const example_test::Server cache(CACHE_PROGRAM, "export TERN_AGENT=on TERN_RECORD=off");
  ASSERT_EQ(ask("stats", cache.pid()), "ok");
  const auto calls = {std::pair{"heap", ""}, {"rss", ""}, {"profile", "goroutine --debug 1"}};
  // The first goes to the connection.
  for (int spare = 1; spare < 6; ++spare) {
    for (const auto& [verb, arguments] : calls) {
      const Lowered limit(RLIMIT_NOFILE, descriptor_limit_leaving(spare, cache.pid()), cache.pid());
      EXPECT_THAT(ask(verb, cache.pid(), arguments), testing::ContainsRegex("^ok$|ulimit -n")) << verb << ' ' << spare;
    }
  }
  EXPECT_EQ(ask("heap", cache.pid()), "ok");
  // A failure to read symbols is not remembered.
  const std::string profile = TERN_PROGRAM " profile " + std::to_string(cache.pid()) + " goroutine --debug 1";
  EXPECT_TRUE(example_test::eventually([&] { return shell(profile).output.find("sweep_until") != std::string::npos; }));
}

}  // namespace
}  // namespace tern::soak
