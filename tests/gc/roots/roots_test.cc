// A Ptr keeps its object alive wherever it is stored, and a raw local that the optimiser has left as it is.
#include <sys/mman.h>
#include <ucontext.h>

#include <any>
#include <coroutine>
#include <csignal>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>

#include "helpers/collector.h"
#include "tern/tern.h"

namespace tern::test {
namespace {

// A standard container of these is unmanaged, as its arguments name no Ptr.
struct Held {
  Ptr<Box> box;
};

Ptr<Box> global_box;
thread_local Ptr<Box> thread_box;

// `keep` is given the only Ptr to a new object, on a thread that then exits.
template <typename Keep>
Hidden kept_by(Keep keep) {
  Hidden hidden;
  without_a_trace([&] {
    const Ptr<Box> box = make<Box>(42);
    hidden = Hidden(box.get());
    keep(box);
  });
  return hidden;
}

// Leaves no copy of a pointer in the frames that earlier calls used.
[[gnu::noinline]] void wipe_dead_frames() {
  volatile char frames[16384];
  for (volatile char& byte : frames) byte = 0;
}

TEST(Roots, AGlobal) {
  const Hidden box = kept_by([](auto& box) { global_box = box; });
  EXPECT_TRUE(survives(box));
  global_box = nullptr;
  EXPECT_FALSE(survives(box));
}

TEST(Roots, StandardContainersAndFunctions) {
  std::map<int, Held> map;
  std::deque<Held> deque;
  std::function<long()> function;
  std::any any;
  std::shared_ptr<Ptr<Box>> shared;
  const Hidden boxes[] = {
      kept_by([&](auto& box) { map[1] = {box}; }),
      kept_by([&](auto& box) { deque.push_back({box}); }),
      kept_by([&](auto& box) { function = [box] { return box->value; }; }),
      kept_by([&](auto& box) { any = box; }),
      kept_by([&](auto& box) { shared = std::make_shared<Ptr<Box>>(box); }),
  };
  for (const Hidden& box : boxes) EXPECT_TRUE(survives(box)) << &box - boxes;
  EXPECT_EQ(function(), 42);
}

TEST(Roots, AnErasedNodeOfAStandardMapIsNone) {
  std::map<int, Held> map;
  const Hidden box = kept_by([&](auto& box) { map[1] = {box}; });
  collect();
  map.clear();
  collect();
  EXPECT_FALSE(box.is_allocated());
}

TEST(Roots, ANodeThatPointsBackIntoItsContainersOwnerIsNone) {
  struct Owner {
    std::map<int, Held> map;
    std::list<Held> list;
  };
  Hidden box;
  without_a_trace([&] {
    const Ptr<Owner> owner = make<Owner>();
    owner->list.push_back(owner->map[0] = {make<Box>()});
    box = Hidden(owner->list.back().box.get());
  });
  collect_thoroughly();
  EXPECT_FALSE(box.is_allocated());
}

TEST(Roots, AnExceptionPtrAndAnExceptionInFlight) {
  std::exception_ptr stored;
  const Hidden box = kept_by([&](auto& box) { stored = std::make_exception_ptr(box); });
  EXPECT_TRUE(survives(box));

  struct CollectsWhileUnwinding {
    const Hidden& box;
    std::exception_ptr& stored;
    ~CollectsWhileUnwinding() {
      stored = nullptr;
      EXPECT_TRUE(survives(box));
    }
  };
  try {
    const CollectsWhileUnwinding guard{box, stored};
    std::rethrow_exception(stored);
  } catch (const Ptr<Box>& caught) {
    EXPECT_EQ(caught->value, 42);
  }
}

TEST(Roots, AThreadLocalOfAThreadAndOfAGoroutinesThread) {
  const auto check = [] {
    Ptr<Box>* const slot = &thread_box;
    const Hidden from_afar = kept_by([&](auto& box) { *slot = box; });
    EXPECT_TRUE(survives(from_afar));
    const Hidden own = unreferenced_box(1);
    [&]() __attribute__((noinline)) { thread_box = Ptr<Box>(own.reveal<Box>()); }();
    wipe_dead_frames();
    EXPECT_TRUE(survives(own));
  };
  check();
  std::thread(check).join();
  run([&] {
    const ThreadPin pin;
    check();
  });
}

struct Suspended {
  struct promise_type {
    Suspended get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<> handle;
};

Suspended read_later(Ptr<Box> box, long& out) {
  out = box->value;
  co_return;
}

TEST(Roots, ACoroutineFrame) {
  Suspended coroutine;
  long value = 0;
  EXPECT_TRUE(survives(kept_by([&](auto& box) { coroutine = read_later(box, value); })));
  coroutine.handle.resume();
  coroutine.handle.destroy();
  EXPECT_EQ(value, 42);
}

struct AwaitsWithABox : std::suspend_always {
  Ptr<Box> box;
};

// No Ptr is used after the wait, so a compiler would like to leave them out of the frame.
Suspended hold_while_suspended(Hidden& local, Hidden& temporary) {
  const auto noted_box = [](Hidden& note) {
    Ptr<Box> box = make<Box>(42);
    note = Hidden(box.get());
    return box;
  };
  [[maybe_unused]] const Ptr<Box> box = noted_box(local);
  co_await AwaitsWithABox{{}, noted_box(temporary)};
}

TEST(Roots, ACoroutinesLocalsAndTemporariesWhileItMovesBetweenThreads) {
  Hidden local;
  Hidden temporary;
  const Suspended coroutine = hold_while_suspended(local, temporary);
  without_a_trace(coroutine.handle);
  EXPECT_TRUE(survives(local));
  EXPECT_TRUE(survives(temporary));
  without_a_trace(coroutine.handle);
  coroutine.handle.destroy();
}

TEST(Roots, MemoryThatIsUnmappedLaterHarmsNothing) {
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const Hidden box = kept_by([&](auto& box) { new (page) Ptr<Box>(box); });
  EXPECT_TRUE(survives(box));
  mprotect(page, 4096, PROT_NONE);
  EXPECT_FALSE(survives(box));
  munmap(page, 4096);
}

TEST(Roots, ALocalArray) {
  const ManualCycles manual;
  Hidden hidden[8];
  Ptr<Box> boxes[8];
  for (int i = 0; i < 8; ++i) {
    hidden[i] = unreferenced_box(i);
    boxes[i] = Ptr<Box>(hidden[i].reveal<Box>());
  }
  wipe_dead_frames();
  for (const Hidden& box : hidden) EXPECT_TRUE(survives(box));
}

TEST(Roots, RawPointersInALocalArrayAnywhereInTheirObjects) {
  using Large = std::array<char, 65536>;
  const ManualCycles manual;
  Hidden hidden[2];
  without_a_trace([&] {
    hidden[0] = Hidden(make<Box>().get());
    hidden[1] = Hidden(make<Large>().get());
  });
  const void* raw[] = {&hidden[0].reveal<Box>()->spare[2], &hidden[1].reveal<Large>()->back()};
  base::escape(raw);
  wipe_dead_frames();
  for (const Hidden& object : hidden) EXPECT_TRUE(survives(object)) << &object - hidden;
  base::escape(raw);
}

TEST(Roots, APtrDoesNotHoldTheObjectThatEndsWhereItsOwnBegins) {
  using Exact = std::array<Ptr<Box>, 4>;
  const ManualCycles manual;
  Hidden before;
  Ptr<Exact> held;
  without_a_trace([&] {
    for (const Exact* last = nullptr; last == nullptr || held.get() != last + 1; held = make<Exact>()) {
      before = Hidden(last = held.get());
    }
  });
  EXPECT_FALSE(survives(before));
  keep_alive(held);
}

// The only reference is in a vector register, or in the red zone, of a thread that never calls the runtime.
template <bool kInRedZone>
void expect_found_by_signal() {
  const ManualCycles manual;
  const Hidden box = unreferenced_box(1);
  volatile int state = 0;
  std::thread spinner([&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    attach_thread();
    auto bits = std::bit_cast<uintptr_t>(box);
    if constexpr (kInRedZone) {
      asm volatile(
          "sub $256, %%rsp; not %0; mov %0, -64(%%rsp); xor %0, %0; movl $1, (%1); 1: cmpl $2, (%1); jne 1b;"
          "add $256, %%rsp"
          : "+r"(bits)
          : "r"(&state));
    } else {
      asm volatile("not %0; movq %0, %%xmm9; xor %0, %0; movl $1, (%1); 1: cmpl $2, (%1); jne 1b"
                   : "+r"(bits)
                   : "r"(&state)
                   : "xmm9");
    }
  });
  ASSERT_TRUE(eventually([&] { return state == 1; }));
  EXPECT_TRUE(survives(box));
  state = 2;
  spinner.join();
}

TEST(Roots, AVectorRegisterOfASpinningThreadThatHadBlockedAllSignals) { expect_found_by_signal<false>(); }
TEST(Roots, TheRedZoneOfASpinningThread) { expect_found_by_signal<true>(); }

TEST(Roots, TheStackOfAThreadThatIsOnAnotherLibrarysFiber) {
  const ManualCycles manual;
  static Hidden box;
  box = unreferenced_box(1);
  const Ptr<Box> local(box.reveal<Box>());
  static char stack[1 << 18];
  ucontext_t back;
  ucontext_t fiber;
  getcontext(&fiber);
  fiber.uc_stack = {stack, 0, sizeof stack};
  fiber.uc_link = &back;
  makecontext(&fiber, [] { EXPECT_TRUE(survives(box)); }, 0);
  swapcontext(&back, &fiber);
}

TEST(Roots, TheStackOfAGoroutineThatParksOnAnotherLibrarysFiber) {
  const ManualCycles manual;
  static const Chan<int> turn(0);
  const Hidden box = unreferenced_box(1);
  WaitGroup group;
  group.go([&] {
    const Ptr<Box> local(box.reveal<Box>());
    static char stack[1 << 18];
    ucontext_t back;
    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = {stack, 0, sizeof stack};
    fiber.uc_link = &back;
    makecontext(&fiber, [] { turn.send(turn.recv().value()); }, 0);
    swapcontext(&back, &fiber);
  });
  turn.send(0);
  EXPECT_TRUE(survives(box));
  turn.recv();
}

TEST(Roots, ALocalInsideBlockingThatAnotherThreadStoresTo) {
  const ManualCycles manual;
  run([] {
    blocking([]() __attribute__((noinline)) {
      Ptr<Box> result;
      Hidden box;
      without_a_trace([&] { box = Hidden((result = make<Box>()).get()); });
      without_a_trace(collect_thoroughly);
      EXPECT_TRUE(box.is_allocated());
      keep_alive(result);
    });
  });
}

TEST(Roots, AThreadLocalWhileTheHostsKeyDestructorsRun) {
  const ManualCycles manual;
  static thread_local Ptr<Box> local;
  static const Hidden box = unreferenced_box(1);
  static bool kept = false;
  pthread_key_t key{};
  ASSERT_EQ(pthread_key_create(&key,
                               [](void*) {
                                 without_a_trace(collect_thoroughly);
                                 kept = box.is_allocated();
                               }),
            0);
  std::thread([&] {
    local = Ptr<Box>(box.reveal<Box>());
    pthread_setspecific(key, &key);
  }).join();
  EXPECT_TRUE(kept);
}

TEST(Roots, AThreadAttachesByItselfThoughItHadBlockedAllSignals) {
  const Ptr<Box> box = make<Box>();
  const AtomicPtr<Box> atomic = box;
  const Weak<Box> weak = box;
  const std::function<void()> first_uses[] = {[&] { keep_alive(Ptr<Box>(box)); }, [] { make<Box>(); },
                                              [&] { keep_alive(atomic.load()); }, [&] { keep_alive(weak.lock()); }};
  for (const auto& first_use : first_uses) {
    std::atomic<int> stage{0};
    std::thread spinner([&] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      EXPECT_EQ(base::Thread::current(), nullptr);
      first_use();
      EXPECT_NE(base::Thread::current(), nullptr);
      for (stage = 1; stage == 1;) base::cpu_relax();
    });
    EXPECT_TRUE(eventually([&] { return stage == 1; }));
    collect();
    stage = 2;
    spinner.join();
  }
}

TEST(Roots, APtrOutlivesTheLastUseOfItsPointer) {
  struct Text {
    std::string text = std::string(100, 'x');
  };
  const auto count_after_collecting = [](const char* text) __attribute__((noinline)) {
    wipe_dead_frames();
    collect_thoroughly();
    EXPECT_EQ(mem_stats().destructors_run, 0U);
    return strlen(text);
  };
  const auto tail_call = [&]() __attribute__((noinline)) {
    const Ptr<Text> text = make<Text>();
    return count_after_collecting(text->text.data());
  };
  EXPECT_EQ(tail_call(), 100U);
}

TEST(Roots, ParkedAndUnstartedGoroutines) {
  const ManualCycles manual;
  set_max_procs(1);
  const Hidden parked = unreferenced_box(1);
  Hidden unstarted;
  Hidden interior;
  without_a_trace([&] {
    unstarted = Hidden(make<Box>(2).get());
    interior = Hidden(make<std::array<long, 4>>().get());
  });
  const Chan<int> wake(0);
  std::atomic<bool> holding{false};
  WaitGroup done;
  done.go([&] {
    const Box* raw = parked.reveal<Box>();
    holding = true;
    wake.recv();
    EXPECT_EQ(raw->value, 1);
  });
  ASSERT_TRUE(eventually([&] { return holding.load(); }));

  // With the only thread taken, the next goroutine cannot start.
  const int cap = set_max_threads(1);
  std::atomic<int> hog{0};
  done.go([&] {
    for (hog = 1; hog == 1;) usleep(100);
  });
  ASSERT_TRUE(eventually([&] { return hog == 1; }));
  without_a_trace([&] {
    done.go([raw = unstarted.reveal<Box>(), last = interior.reveal<long>() + 3] {
      EXPECT_EQ(raw->value, 2);
      EXPECT_TRUE(gc::testing::is_allocated(last));
    });
  });
  EXPECT_TRUE(survives(parked));
  EXPECT_TRUE(unstarted.is_allocated());
  EXPECT_TRUE(interior.is_allocated());
  hog = 2;
  set_max_threads(cap);
  wake.close();
  done.wait();
}

TEST(Roots, PtrsMadeInsideBlockingAreKeptWithoutASignal) {
  const ConstantCollection collection;
  run([] {
    for (int i = 0; i < 200; ++i) {
      blocking([&] {
        const Ptr<Box> box = make<Box>(i, make<Box>(-i));
        const timespec moment{0, 300'000};
        ASSERT_EQ(nanosleep(&moment, nullptr), 0);
        ASSERT_TRUE(gc::testing::is_allocated(box.get()) && gc::testing::is_allocated(box->next.get()));
      });
    }
  });
}

}  // namespace
}  // namespace tern::test
