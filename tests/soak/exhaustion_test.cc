// Memory, mappings, descriptors and threads run out under the runtime.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <tern/tern.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

#include "soak/scenario.h"

namespace tern::soak {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMiB = size_t{1} << 20;

struct Link {
  Ptr<Link> next;
  Ptr<size_t> number;
};

// Numbered links, in many chains so that marking them fills the collector's queues.
class Chains {
 public:
  void grow(size_t count) {
    for (const size_t end = size_ + count; size_ < end; ++size_) {
      Ptr<Link>& head = heads_[size_ % heads_.size()];
      head = make<Link>(head, make<size_t>(size_));
    }
  }
  bool intact() const {
    size_t found = 0;
    for (size_t chain = 0; chain < heads_.size(); ++chain) {
      for (const Link* link = heads_[chain].get(); link != nullptr; link = link->next.get(), ++found) {
        if (*link->number % heads_.size() != chain) return false;
      }
    }
    return found == size_;
  }
  void clear() {
    std::ranges::fill(heads_, nullptr);
    size_ = 0;
  }

 private:
  Slice<Ptr<Link>> heads_{size_t{1} << 16};
  size_t size_ = 0;
};

struct Mortal {
  static inline std::atomic<int> destroyed{0};
  ~Mortal() { ++destroyed; }
};

void churn(size_t mebibytes) {
  for (size_t i = 0; i < mebibytes * 1024; ++i) keep_alive(Slice<char>(1024)[0]);
}

// As a service is after a while: its threads are up, and it has stacks to reuse.
void warm_up() {
  WaitGroup group;
  for (int i = 0; i < 8; ++i) group.go([] { blocking([] { std::this_thread::sleep_for(5ms); }); });
  group.wait();
  churn(8);
  collect();
}

// Memory and mappings.

enum class Memory : uint8_t { data, address_space, mappings };
constexpr std::array kMemoryNames{"Data", "AddressSpace", "Mappings"};

class NoRoom : public testing::TestWithParam<Memory> {
 protected:
  void SetUp() override {
    if (GetParam() == Memory::mappings && !AllMappings::are_few_enough()) GTEST_SKIP() << "vm.max_map_count is huge";
  }

  // Nothing more can be mapped while the result lives.
  static std::shared_ptr<void> exhaust() {
    if (GetParam() == Memory::mappings) return std::make_shared<AllMappings>();
    return std::make_shared<Lowered>(GetParam() == Memory::data ? RLIMIT_DATA : RLIMIT_AS, 1);
  }
};

INSTANTIATE_TEST_SUITE_P(Exhaustion, NoRoom, testing::Values(Memory::data, Memory::address_space, Memory::mappings),
                         [](const auto& info) { return kMemoryNames[info.index]; });

TEST_P(NoRoom, TheCollectorStillHasQueues) {
  expect_to_survive([] {
    warm_up();
    set_gc_percent(-1);
    Chains chains;
    chains.grow(300'000);
    const auto shortage = exhaust();
    collect();
    EXPECT_TRUE(chains.intact());
    EXPECT_GE(mem_stats().heap_live, 300'000 * sizeof(Link));
  });
}

TEST_P(NoRoom, AThreadCanMakeItsFirstObject) {
  expect_to_survive([] {
    warm_up();
    std::latch ready(2);
    std::latch short_of_memory(1);
    std::thread thread([&] {
      const auto block = std::make_unique<int>();  // Attaching calls malloc, whose first call on a thread maps memory.
      base::escape(block.get());
      ready.count_down();
      short_of_memory.wait();
      EXPECT_EQ(*make<int>(7), 7);
    });
    ready.arrive_and_wait();
    const auto shortage = exhaust();
    short_of_memory.count_down();
    thread.join();
  });
}

TEST_P(NoRoom, GoroutinesRunOnTheStacksThatThereAre) {
  expect_to_survive([] {
    set_max_procs(1);
    run([] {
      warm_up();
      std::atomic<int> ran = 0;
      const auto shortage = exhaust();
      WaitGroup group;
      for (int i = 0; i < 10'000; ++i) group.go([&] { ++ran; });
      group.wait();
      sleep(1ms);
      EXPECT_EQ(ran, 10'000);
    });
  });
}

TEST_P(NoRoom, OneStackTooManyNamesTheLimit) {
  expect_to_end(
      [] {
        warm_up();
        const Chan<int> never(0);
        const auto shortage = exhaust();
        for (int i = 0; i < 1000; ++i) go([&] { never.recv(); });
        never.recv();
      },
      "fatal error: out of memory: cannot map goroutine stack.*ulimit -d.*ulimit -v.*max_map_count");
}

TEST_P(NoRoom, TheRuntimeNamesTheLimitAsItStarts) {
  expect_to_end(
      [] {
        const auto shortage = exhaust();
        run([] {});
      },
      "fatal error: .*ulimit -v");
}

TEST_P(NoRoom, EndlessGoroutinesNameTheLimit) {
  expect_to_end(
      [] {
        set_max_procs(1);
        set_max_threads(1);
        run([] {
          const auto shortage = exhaust();
          const ThreadPin pin;  // So that none of them runs.
          for (;;) go([] {});
        });
      },
      "fatal error: out of memory: .*tables.*ulimit -d.*ulimit -v.*max_map_count");
}

TEST(Exhaustion, MakeThrowsKeepsWhatIsLiveAndRecovers) {
  expect_to_survive([] {
    run([] {
      warm_up();
      Chains chains;
      {
        const Lowered limit(RLIMIT_DATA, bytes_in_use("VmData:") + 16 * kMiB);
        EXPECT_THROW(chains.grow(100'000'000), std::bad_alloc);
        EXPECT_THROW(Slice<char>(64 * kMiB), std::bad_alloc);
        EXPECT_TRUE(chains.intact());
        chains.clear();
        churn(100);  // Garbage makes room.
      }
      chains.grow(2'000'000);
      EXPECT_TRUE(chains.intact());
    });
  });
}

TEST(Exhaustion, MallocFailsGoThrowsAndBothRecover) {
  if (dlsym(RTLD_DEFAULT, "mi_malloc") != nullptr) GTEST_SKIP() << "mimalloc's new aborts where it should throw";
  expect_to_survive([] {
    warm_up();
    std::vector<std::unique_ptr<char[]>> blocks;
    blocks.reserve(1 << 20);
    const auto large_closure = [ballast = std::array<char, 100'000>{}] { EXPECT_EQ(ballast[0], 0); };
    WaitGroup group;
    {
      const Lowered limit(RLIMIT_DATA, bytes_in_use("VmData:") + 16 * kMiB);
      const auto take_all = [&](size_t size) {
        while (blocks.size() < blocks.capacity()) blocks.push_back(std::make_unique_for_overwrite<char[]>(size));
      };
      EXPECT_THROW(take_all(sizeof large_closure), std::bad_alloc);
      EXPECT_THROW(take_all(1000), std::bad_alloc);
      EXPECT_THROW(group.go(large_closure), std::bad_alloc);
      collect();
    }
    group.go(large_closure);
    group.wait();
  });
}

// Such as gRPC, which does both.
TEST(Exhaustion, ALibraryThatCrashesWhenMallocFailsNamesTheLimit) {
  const auto fail_then = [](void (*react)(char*)) {
    return [=] {
      run([] {});
      const Lowered limit(RLIMIT_DATA, 1);
      void* (*const volatile allocate)(size_t) = std::malloc;
      react(static_cast<char*>(allocate(1024 * kMiB)));
    };
  };
  const char* const message = "fatal error: out of memory: .*ulimit -d.*ulimit -v";
  expect_to_end(fail_then([](char* block) { *static_cast<volatile char*>(block) = 1; }), message, SIGSEGV);
  expect_to_end(fail_then([](char*) { std::abort(); }), message, SIGABRT);
}

// Descriptors.

// None is not left by counting: a runtime thread may have a file open for a moment, and would then leave a gap.
Lowered leave_descriptors(int spare) {
  return {RLIMIT_NOFILE, spare == 0 ? rlim_t{STDERR_FILENO + 1} : descriptor_limit_leaving(spare)};
}

TEST(Exhaustion, TooFewDescriptorsToStartNamesTheLimit) {
  for (const int spare : {0, 1}) {
    expect_to_end(
        [=] {
          const Lowered limit = leave_descriptors(spare);
          // Or Tern would raise it.
          const rlimit hard{base::descriptor_limit(), base::descriptor_limit()};
          setrlimit(RLIMIT_NOFILE, &hard);
          run([] {});
        },
        "fatal error: .*ulimit -n");
  }
}

TEST(Exhaustion, NetworkCallsReportDescriptorsAndRecover) {
  expect_to_survive(
      [] {
        run([] {
          const Result<net::Listener> listener = net::listen("127.0.0.1:0");
          const std::string address = listener->address();
          const Result<net::Conn> waiting = net::dial(address);
          const int foreign = dup(waiting->fd());  // Waiting for one of Tern's own takes no descriptor.
          const Chan<bool> accepted(1);
          {
            const Lowered limit = leave_descriptors(0);
            go([&] { accepted.send(listener->accept().has_value()); });
            EXPECT_EQ(net::listen("127.0.0.1:0").error(), std::errc::too_many_files_open);
            EXPECT_EQ(net::dial(address).error(), std::errc::too_many_files_open);
            EXPECT_EQ(net::dial("localhost" + address.substr(address.find(':'))).error(),
                      std::errc::too_many_files_open);
            EXPECT_EQ(net::wait_fd(foreign, net::Io::read).error(), std::errc::too_many_files_open);
            EXPECT_EQ(listener->accept(Context().with_timeout(50ms)).error(), Error::deadline_exceeded);
          }
          EXPECT_EQ(accepted.recv(), true);
          EXPECT_TRUE(net::dial("localhost" + address.substr(address.find(':'))));
        });
      },
      "ulimit -n");
}

TEST(Exhaustion, CatchingSignalsReportsDescriptorsAndRecovers) {
  expect_to_survive([] {
    run([] {
      {
        const Lowered limit = leave_descriptors(0);
        EXPECT_THROW(static_cast<void>(notify_context({}, {SIGUSR1})), std::system_error);
      }
      const Context signalled = notify_context({}, {SIGUSR1});
      kill(getpid(), SIGUSR1);
      signalled.done().recv();
    });
  });
}

// Each of these reads /proc or the cgroup's files.
TEST(Exhaustion, WithoutDescriptorsCyclesGoOnAndNoDeadlockIsImagined) {
  expect_to_survive([] {
    run([] {
      Chains chains;
      const Chan<int> late(0);
      const int procs = max_procs();
      const int64_t memory = memory_limit();
      const Lowered limit = leave_descriptors(0);
      const std::jthread sleeper([&] {
        std::this_thread::sleep_for(1500ms);
        late.send(1);
      });
      chains.grow(500'000);
      free_os_memory();
      late.recv();
      EXPECT_TRUE(chains.intact());
      EXPECT_EQ(max_procs(), procs);
      EXPECT_EQ(memory_limit(), memory);
    });
  });
}

// Threads.

TEST(Exhaustion, TooFewThreadsToStartNamesTheLimit) {
  for (const int spare : {0, 1, 2}) {
    expect_to_end(
        [=] {
          threads_left = spare;
          run([] {});
        },
        "fatal error: .*ulimit -u.*pids.max");
  }
  expect_to_end(
      [] {
        threads_left = 0;
        collect();
      },
      "fatal error: .*ulimit -u.*pids.max");
}

TEST(Exhaustion, TheFirstCycleAndItsDestructorsNeedNoNewThread) {
  expect_to_survive([] {
    set_max_procs(4);
    run([] {
      Chains chains;
      threads_left = 0;
      chains.grow(1'000'000);
      for (int i = 0; i < 1000; ++i) make<Mortal>();
      EXPECT_GT(mem_stats().num_gc, 0U);
      // Waiting in collect() may take the only thread that could run them.
      for (collect(); Mortal::destroyed < 900;) sleep(1ms);
      EXPECT_TRUE(chains.intact());
    });
  });
}

TEST(Exhaustion, BlockingCallsTakeTurnsAndSpreadOutWhenThreadsReturn) {
  expect_to_survive(
      [] {
        run([] {
          constexpr int kCalls = 32;
          threads_left = 0;
          WaitGroup group;
          for (int i = 0; i < kCalls; ++i) group.go([] { blocking([] { std::this_thread::sleep_for(2ms); }); });
          group.wait();

          // These can only finish together.
          std::latch all(kCalls);
          for (int i = 0; i < kCalls; ++i) group.go([&] { blocking([&] { all.arrive_and_wait(); }); });
          threads_left = kPlenty;
          const std::jthread relief([] {
            std::this_thread::sleep_for(300ms);
            threads_left = kPlenty;
          });
          threads_left = 0;
          group.wait();
        });
      },
      "tern: cannot start more than .*ulimit -u");
}

}  // namespace
}  // namespace tern::soak
