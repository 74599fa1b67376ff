// What the runtime tells AddressSanitizer and ThreadSanitizer. The runtime itself is not instrumented, so it finds
// out at run time, by weak symbols, whether the program is.
#pragma once

#include <cstddef>

#include "tern/base/arch.h"

extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_bottom, size_t* old_size);
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
[[gnu::weak]] void __tsan_set_fiber_name(void* fiber, const char* name);
// NOLINTBEGIN(readability-identifier-naming)
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
// NOLINTEND(readability-identifier-naming)
}

namespace tern::base {

TERN_INLINE bool has_asan() { return __builtin_expect(__sanitizer_start_switch_fiber != nullptr, 0); }
TERN_INLINE bool has_tsan() { return __builtin_expect(__tsan_acquire != nullptr, 0); }

// What came before race_release(key) happens before what comes after a later race_acquire(key).
TERN_INLINE void race_release(const void* key) {
  if (has_tsan()) __tsan_release(const_cast<void*>(key));
}
TERN_INLINE void race_acquire(const void* key) {
  if (has_tsan()) __tsan_acquire(const_cast<void*>(key));
}

// A stack's identity for the sanitizers.
struct SanitizerFiber {
  void* tsan = nullptr;
  void* fake_stack = nullptr;  // ASan's, while the fiber is switched out.

  // Right before the switch from this fiber to `next`, whose stack is [low, high).
  void leave(const SanitizerFiber& next, const std::byte* low, const std::byte* high, bool for_good) {
    constexpr unsigned kNoSync = 1;  // Sharing a thread does not order two goroutines.
    if (has_asan()) __sanitizer_start_switch_fiber(for_good ? nullptr : &fake_stack, low, high - low);
    if (has_tsan()) __tsan_switch_to_fiber(next.tsan, kNoSync);
  }

  // Right after the switch to this fiber.
  void arrive() {
    if (has_asan()) __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
    fake_stack = nullptr;
  }
};

}  // namespace tern::base
