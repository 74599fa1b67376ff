// What the runtime tells AddressSanitizer and ThreadSanitizer. The runtime itself is not instrumented, so it finds
// out at run time, by weak symbols, whether the program is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/internal/arch.h"

extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_bottom, size_t* old_size);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
// NOLINTBEGIN(readability-identifier-naming)
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
// NOLINTEND(readability-identifier-naming)
}

namespace tern::base {

TERN_INLINE bool has_asan() { return __builtin_expect(__sanitizer_start_switch_fiber != nullptr, 0); }
TERN_INLINE bool has_tsan() { return __builtin_expect(__tsan_acquire != nullptr, 0); }
TERN_INLINE bool is_sanitized() { return has_asan() || has_tsan(); }

// ASan reports any use of the range until it is unpoisoned.
void poison(const void* start, size_t size);
void unpoison(const void* start, size_t size);
bool has_lsan();
// LeakSanitizer searches the range for pointers to malloc's blocks.
void add_leak_root(const void* start, size_t size);
// Has `hook` called for each block that goes back to a sanitizer's malloc. Call it once.
void watch_sanitizer_frees(void (*hook)(void* block, size_t size) noexcept);

// ASan moves locals whose address is taken to a fake stack. The real frame keeps a pointer to the fake one.
// Null without ASan.
void* current_fake_stack();
// The live frame of `fake_stack` that holds `address`, if there is one.
std::span<const std::byte> fake_frame_at(void* fake_stack, const void* address);

// What came before race_release(key) happens before what comes after a later race_acquire(key).
TERN_INLINE void race_release(const void* key) {
  if (has_tsan()) __tsan_release(const_cast<void*>(key));
}
TERN_INLINE void race_acquire(const void* key) {
  if (has_tsan()) __tsan_acquire(const_cast<void*>(key));
}
// Releases on behalf of every thread and goroutine.
void race_release_for_all_threads(const void* key);

// TSan sees the runtime's calls to libc, but not its locks. While this lives it checks nothing that the thread or
// goroutine does.
class RacesIgnored {
 public:
  RacesIgnored() {
    if (has_tsan()) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  }
  ~RacesIgnored() {
    if (has_tsan()) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  }
  RacesIgnored(const RacesIgnored&) = delete;
  RacesIgnored& operator=(const RacesIgnored&) = delete;
};

// A stack's identity for the sanitizers.
struct SanitizerFiber {
  void* tsan = nullptr;
  void* fake_stack = nullptr;  // ASan's. It outlasts its goroutine, because the collector reads it without a lock.

  // These three are for TSan only.
  // Stands for the calling thread's own stack. Goroutines use that thread's errno and thread_local variables in turn.
  void adopt_thread();
  // Stands for a new goroutine on the stack [low, high), whose contents are lost.
  void begin(std::byte* low, std::byte* high, uint64_t goroutine_id);
  void end() const;

  // Right before the switch from this fiber to `next`, whose stack is [low, high).
  void leave(const SanitizerFiber& next, const std::byte* low, const std::byte* high) {
    constexpr unsigned kNoSync = 1;  // Sharing a thread does not order two goroutines.
    if (has_asan()) __sanitizer_start_switch_fiber(&fake_stack, low, high - low);
    if (has_tsan()) __tsan_switch_to_fiber(next.tsan, kNoSync);
  }

  // Right after the switch to this fiber.
  void arrive() const {
    if (has_asan()) __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
  }
};

}  // namespace tern::base
