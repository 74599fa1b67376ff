// Threads that wait for long are left out of most handshakes, and lose nothing by it.
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <functional>
#include <latch>
#include <mutex>
#include <random>
#include <vector>

#include "helpers/collector.h"
#include "helpers/threads.h"
#include "tern/base/handshake.h"
#include "tern/sched/internal/inspect.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

// Two cycles end while they stand still.
void set_aside() {
  ASSERT_TRUE(await_sleeping_threads());
  for (int i = 0; i < 3; ++i) gc::testing::collect_minor();
}

// How many threads a handshake asks that passes the others over.
int count_asked() {
  static std::atomic<int> asked;
  asked = 0;
  std::thread([] {
    base::handshake([](base::Thread&, const base::Snapshot&) { ++asked; }, {.asks_all = false});
  }).join();
  return asked;
}

// Runs `body` on a plain thread, or on a goroutine.
class Waiter {
 public:
  Waiter(bool is_goroutine, const std::function<void()>& body) {
    if (is_goroutine) {
      group_.go(body);
    } else {
      thread_ = std::jthread(body);
    }
  }

 private:
  WaitGroup group_;
  std::jthread thread_;
};

class Pipe {
 public:
  Pipe() { EXPECT_EQ(pipe(ends_), 0); }
  ~Pipe() { close(ends_[0]), close(ends_[1]); }

  void post() const { EXPECT_EQ(write(ends_[1], "x", 1), 1); }
  void wait() const {
    char byte = 0;
    EXPECT_EQ(read(ends_[0], &byte, 1), 1);
  }

 private:
  int ends_[2] = {};
};

TEST(WaitingThreads, AreNotAskedAndKeepTheirObjects) {
  constexpr int kEach = 10;
  const ManualCycles manual;
  std::mutex mutex;
  std::condition_variable changed;
  bool is_over = false;
  std::latch futex(1);
  const Pipe pipe;
  const std::function<void()> waits[] = {
      [&] {
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return is_over; });
      },
      [&] { futex.wait(); },
      [&] { pipe.wait(); },
      [&] { blocking([&] { pipe.wait(); }); },
  };
  std::vector<Hidden> boxes(kEach * std::size(waits));
  std::latch started(std::ssize(boxes));
  std::vector<std::unique_ptr<Waiter>> waiters;
  for (size_t i = 0; i < boxes.size(); ++i) {
    waiters.push_back(std::make_unique<Waiter>(i % 2 == 0, [&, i] {
      const Ptr<Box> own = make<Box>(7);
      boxes[i] = Hidden(own.get());
      started.count_down();
      waits[i / kEach]();
      EXPECT_EQ(own->value, 7);
    }));
  }
  started.wait();
  set_aside();
  for (void (*cycle)() : {gc::testing::collect_minor, collect, gc::testing::collect_minor, collect}) {
    cycle();
    EXPECT_LT(count_asked(), kEach / 2);
    for (const Hidden& box : boxes) ASSERT_TRUE(box.is_allocated());
  }
  {
    const std::lock_guard lock(mutex);
    is_over = true;
  }
  changed.notify_all();
  futex.count_down();
  for (int i = 0; i < 2 * kEach; ++i) pipe.post();
}

TEST(WaitingThreads, KeepWhatAnotherStoresInTheirFrames) {
  const ManualCycles manual;
  for (const bool is_goroutine : {false, true}) {
    const Pipe pipe;
    std::atomic<Ptr<Box>*> slot = nullptr;
    const Waiter waiter(is_goroutine, [&] {
      yield();  // Leaves a saved context above the frame that follows.
      [&]() __attribute__((noinline)) {
        Ptr<Box> deep[200];
        slot = &deep[0];
        pipe.wait();
        base::escape(deep);
      }();
    });
    ASSERT_TRUE(eventually([&] { return slot != nullptr; }));
    set_aside();
    Hidden young;
    without_a_trace([&] { young = Hidden((*slot = make<Box>(7)).get()); });
    for (int i = 0; i < 4; ++i) gc::testing::collect_minor();
    EXPECT_TRUE(young.is_allocated()) << is_goroutine;
    pipe.post();
  }
}

TEST(WaitingThreads, AGoroutineThatWakesAllocatesAndParksIsScannedAgain) {
  const ManualCycles manual;
  const Pipe pipe;
  const Chan<int> gate(0);
  std::latch made(1);
  Hidden young;
  WaitGroup group;
  group.go([&] {
    pipe.wait();
    const Ptr<Box> own = make<Box>(7);
    young = Hidden(own.get());
    made.count_down();
    gate.recv();
    keep_alive(own);
  });
  for (int i = 0; i < 3; ++i) set_aside();
  pipe.post();
  made.wait();
  set_aside();
  EXPECT_TRUE(young.is_allocated());
  gate.close();
}

TEST(WaitingThreads, ASignalHandlerMayUsePtrsWhateverItInterrupts) {
  if (base::has_tsan()) GTEST_SKIP() << "ThreadSanitizer delays signals";
  static Hidden made;
  static std::atomic<int> step;
  const ManualCycles manual;
  const auto before = std::signal(SIGUSR1, [](int) {
    const Ptr<Box> own = make<Box>(7);
    made = Hidden(own.get());
    for (step = 1; step != 2;) base::nap_until(base::now() + base::kMillisecond);
    keep_alive(own);
    step = 3;
  });
  const auto expect_kept = [](pthread_t thread) {
    set_aside();
    step = 0;
    pthread_kill(thread, SIGUSR1);
    EXPECT_TRUE(eventually([] { return step == 1; }));
    for (void (*cycle)() : {gc::testing::collect_minor, gc::testing::collect_minor, collect, collect}) cycle();
    EXPECT_TRUE(made.is_allocated());
    step = 2;
    EXPECT_TRUE(eventually([] { return step == 3; }));
  };
  const Pipe pipe;
  const Chan<int> gate(0);
  std::jthread in_libc([&] { keep_alive(make<Box>()), pipe.wait(); });
  std::jthread in_tern([&] { gate.recv(); });
  expect_kept(in_libc.native_handle());
  expect_kept(in_tern.native_handle());
  // The rest are about to retire.
  EXPECT_TRUE(eventually([] { return sched::scheduler_stats().threads <= max_procs() + 1; }));
  expect_kept(run(pthread_self));  // A worker that is idle.
  pipe.post();
  gate.close();
  std::signal(SIGUSR1, before);
}

// Each takes the only pointer to an object out of the heap, sleeps through some cycles, and puts it back.
TEST(WaitingThreads, WakeAtAnyMomentOfACycle) {
  const FreshProcess fresh{{"GODEBUG", "clobberfree=1"}};
  const auto wake_at_random = [] {
    const ConstantCollection collecting;
    std::vector<std::unique_ptr<Waiter>> waiters;
    for (int seed = 0; seed < 16; ++seed) {
      waiters.push_back(std::make_unique<Waiter>(seed % 2 == 0, [seed] {
        std::mt19937 random(seed);
        const Ptr<Box> holder = make<Box>(0, make<Box>(0));
        for (long round = 0; round < 300; ++round) {
          const Ptr<Box> old = std::move(holder->next);
          const Ptr<Box> young = make<Box>(round + 1);
          usleep(random() % 3000);
          if (random() % 2 == 0) tern::sleep(std::chrono::microseconds(random() % 1000));
          ASSERT_EQ(old->value, round);
          ASSERT_EQ(young->value, round + 1);
          holder->next = young;
        }
      }));
    }
  };
  EXPECT_PASSES_ALONE(wake_at_random());
}

}  // namespace
}  // namespace tern::test
