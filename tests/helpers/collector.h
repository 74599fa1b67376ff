// Helps tests tell what the collector keeps, although it is conservative and concurrent.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <thread>
#include <utility>

#include "helpers/constant_collection.h"
#include "helpers/fresh_process.h"
#include "tern/base/internal/bits.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/control.h"
#include "tern/gc/make.h"
#include "tern/gc/testing.h"

namespace tern::test {

inline constexpr size_t kMiB = size_t{1} << 20;

// An address in a form that retains nothing.
class Hidden {
 public:
  Hidden() = default;
  explicit Hidden(const void* address) : bits_(~reinterpret_cast<uintptr_t>(address)) {}

  template <typename T>
  T* reveal() const {
    uintptr_t bits = bits_;
    asm volatile("" : "+r"(bits));  // Or the compiler keeps the plain address around.
    bits = ~bits;
    asm volatile("" : "+r"(bits));  // Or it keeps only the hidden one.
    return reinterpret_cast<T*>(bits);
  }

  // On a thread that never attaches, so that asking leaves no trace on a stack that is scanned.
  bool is_allocated() const { return ask(gc::testing::is_allocated); }
  bool is_marked() const { return ask(gc::testing::is_marked); }

 private:
  bool ask(bool (*question)(const void*)) const {
    bool answer = false;
    std::thread([&] { answer = question(reveal<void>()); }).join();
    return answer;
  }

  uintptr_t bits_ = 0;
};

[[gnu::noinline, gnu::no_sanitize_address]] inline void clear_dead_frames() {
  std::byte frames[32 << 10];
  base::fill(frames, sizeof frames, 0);
  base::escape(frames);
}

// Runs `work` on a thread that then exits, so no stack or register holds what it touched.
template <typename Work>
void without_a_trace(Work work) {
  std::thread([&] {
    [&]() __attribute__((noinline)) { work(); }();
    clear_dead_frames();  // The next thread gets this stack.
  }).join();
}

struct Box {
  long value = 0;
  Ptr<Box> next;
  long spare[7] = {};
};

// A Box that nothing refers to. It stays until the next cycle.
inline Hidden unreferenced_box(long value) {
  Hidden hidden;
  without_a_trace([&] { hidden = Hidden(make<Box>(value).get()); });
  return hidden;
}

// Frees what is dead, objects with destructors included.
inline void collect_thoroughly() {
  collect();
  collect();
}

// Enough cycles of both kinds for a card to be retired, if the collector wrongly took it for empty.
inline bool survives(const Hidden& object) {
  gc::testing::collect_minor();
  collect();
  collect_thoroughly();
  return object.is_allocated();
}

template <typename Condition>
bool eventually(Condition condition, std::chrono::seconds patience = std::chrono::seconds(60)) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

// Only the cycles that the test asks for run while it lives.
class ManualCycles {
 public:
  ManualCycles() { collect(); }
  ~ManualCycles() { set_gc_percent(percent_); }

 private:
  int percent_ = set_gc_percent(-1);
};

// Runs one cycle, halted at a checkpoint until told to go on.
class HaltedCycle {
 public:
  using Checkpoint = gc::testing::Checkpoint;

  explicit HaltedCycle(Checkpoint at, void (*cycle)() = collect) {
    target = at;
    halted = false;
    free_to_go = false;
    closing_rounds = 0;
    gc::testing::set_checkpoint_hook([](Checkpoint reached) {
      if (reached == Checkpoint::closing) ++closing_rounds;
      if (reached != target || free_to_go) return;
      halted = true;
      while (halted) std::this_thread::sleep_for(std::chrono::microseconds(50));
    });
    thread_ = std::thread(cycle);
    EXPECT_TRUE(eventually([] { return halted.load(); }));
  }
  ~HaltedCycle() { finish(); }

  void advance_to(Checkpoint next) {
    target = next;
    halted = false;
    EXPECT_TRUE(eventually([] { return halted.load(); }));
  }

  // Without waiting for it.
  static void let_go() {
    free_to_go = true;
    halted = false;
  }

  void finish() {
    if (!thread_.joinable()) return;
    let_go();
    thread_.join();
    gc::testing::set_checkpoint_hook(nullptr);
  }

  static inline std::atomic<int> closing_rounds;

 private:
  static inline std::atomic<Checkpoint> target;
  static inline std::atomic<bool> halted;
  static inline std::atomic<bool> free_to_go;
  std::thread thread_;
};

}  // namespace tern::test
