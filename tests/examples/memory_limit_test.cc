// The cache under churn, with 300 MB live and little room to spare. TERN_TEST_SECONDS makes the churn last longer.
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <random>
#include <vector>

#include "examples/server.h"
#include "helpers/cgroup.h"

namespace tern::example_test {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
constexpr size_t kKeys = 280'000;
constexpr size_t kBatch = 64;
constexpr char kNoSettings[] = "unset GOGC GOMEMLIMIT GOMAXPROCS GODEBUG TERN_AGENT";

// Writes values of 200 to 1,800 bytes, and checks those that it reads against a model.
class Client {
 public:
  explicit Client(const Server& server) : peer_(server) {}

  void set(size_t key) {
    versions_[key] = random_();
    requests_ += "*3\r\n" + bulk("SET") + bulk("key:" + std::to_string(key)) + bulk(value(key));
    replies_ += "+OK\r\n";
  }
  void get(size_t key) {
    requests_ += "GET key:" + std::to_string(key) + "\r\n";
    replies_ += bulk(value(key));
  }
  size_t any_key() { return random_() % kKeys; }

  // Returns whether every reply was right.
  bool flush() {
    const std::string replies = peer_.send(std::exchange(requests_, {}) + "PING\r\n").read("+PONG\r\n");
    return replies == std::exchange(replies_, {}) + "+PONG\r\n";
  }
  std::string info() { return peer_.send("INFO\r\n").read("\r\n\r\n"); }

 private:
  std::string value(size_t key) const {
    const uint32_t version = versions_[key];
    return std::to_string(version) + std::string(190 + version % 1600, static_cast<char>('a' + version % 26));
  }

  Peer peer_;
  std::minstd_rand random_{1};
  std::vector<uint32_t> versions_ = std::vector<uint32_t>(kKeys);
  std::string requests_;
  std::string replies_;
};

// Fills the cache, replaces its data at least twice over, and reads it all back.
void churn(const Server& server) {
  Client client(server);
  for (size_t key = 0; key < kKeys; ++key) {
    client.set(key);
    if (key % kBatch == kBatch - 1) {
      ASSERT_TRUE(client.flush()) << "while filling, at key " << key;
    }
  }
  const char* const seconds = std::getenv("TERN_TEST_SECONDS");
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(seconds != nullptr ? std::stoi(seconds) : 0);
  size_t writes = 0;
  for (; writes < 2 * kKeys || std::chrono::steady_clock::now() < end; writes += kBatch) {
    for (size_t i = 0; i < kBatch; ++i) client.set(client.any_key());
    client.get(client.any_key());
    ASSERT_TRUE(client.flush()) << "after " << writes << " writes";
  }
  for (size_t key = 0; key < kKeys; ++key) {
    client.get(key);
    if (key % kBatch == kBatch - 1) {
      ASSERT_TRUE(client.flush()) << "while reading back, at key " << key;
    }
  }
  const std::string info = client.info();
  EXPECT_GE(number_after(info, "live_memory:"), 300'000'000);
  std::cout << writes << " writes, " << number_after(info, "gc_cycles:") << " cycles, "
            << number_after(info, "live_memory:") / kMebibyte << " MiB marked by the last\n";
}

int64_t peak_rss(const Server& server) {
  const int64_t bytes = number_after(shell("cat /proc/" + std::to_string(server.pid()) + "/status").output, "VmHWM:")
                        << 10;
  std::cout << "peak RSS " << bytes / kMebibyte << " MiB\n";
  return bytes;
}

// GOGC alone would let the heap reach 600 MB, and the kernel would kill the server.
TEST(CacheMemory, SurvivesInACgroupOf512MegabytesWithNoSetting) {
  constexpr int64_t kLimit = 512'000'000;
  test::ChildCgroup cgroup;
  if (!cgroup.create(kLimit)) GTEST_SKIP() << "this process may not make a memory cgroup below its own";
  const Server server(CACHE_PROGRAM, std::string(kNoSettings) + "; " + cgroup.command_to_enter());
  ASSERT_NO_FATAL_FAILURE(churn(server));
  EXPECT_LT(peak_rss(server), kLimit);
}

TEST(CacheMemory, StaysWithinFivePercentOfALimitThatLiveDataFillsTo70) {
  constexpr int64_t kLimit = 430 * kMebibyte;
  const Server server(CACHE_PROGRAM, std::string(kNoSettings) + "; export GOMEMLIMIT=" + std::to_string(kLimit));
  ASSERT_NO_FATAL_FAILURE(churn(server));
  EXPECT_LT(peak_rss(server), kLimit + kLimit / 20);
}

}  // namespace
}  // namespace tern::example_test
