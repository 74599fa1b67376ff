// Moving a thread from one stack to another.
//
// A context is a stack pointer. Above it lie the floating-point control words, the callee-saved registers and a return
// address, so a scan from there finds every pointer, and an unwinder every frame.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tern/base/arch.h"

extern "C" {
void* tern_switch_context(std::byte** saved, std::byte* next, void* message);
void tern_start_context();
void tern_scrub_stack(const std::byte* low);
void tern_call_with_context(std::byte** saved, void (*function)(void*), void* argument);
void tern_call_from_context(const std::byte* context, void (*function)(void*), void* argument);
}

namespace tern::base {

// The default MXCSR, and above it the default x87 control word.
inline constexpr uint64_t kDefaultFloatControl = 0x037f'0000'1f80;

// Saves the caller's context and resumes `next`, where this call returns `message`.
TERN_INLINE void* switch_context(std::byte** saved, std::byte* next, void* message) {
  return tern_switch_context(saved, next, message);
}

// A context at the top of an unused stack. Resuming it calls `entry` with the message, and that must not return.
TERN_INLINE std::byte* make_context(std::byte* high, void (*entry)(void*)) {
  struct Frame {
    uint64_t float_control = kDefaultFloatControl;
    uintptr_t r15_to_r12[4] = {};
    void (*rbx)(void*);
    uintptr_t rbp = 0;
    void (*return_address)() = tern_start_context;
    uintptr_t end_of_stack[2] = {};
  };
  auto* frame = reinterpret_cast<Frame*>(high) - 1;
  *frame = Frame{.rbx = entry};
  return reinterpret_cast<std::byte*>(frame);
}

// Calls `function` on the present stack. Until it returns or throws, `*saved` is the caller's context.
TERN_INLINE void call_with_context(std::byte** saved, void (*function)(void*), void* argument) {
  tern_call_with_context(saved, function, argument);
}

// Zeroes what finished calls have left below the caller's frame, down to the first 256 bytes that are all zero or to
// `low`. So it costs less than those calls did, and misses what lies beyond a large untouched buffer.
TERN_INLINE void scrub_stack(const std::byte* low) { tern_scrub_stack(low); }

// Restores the default rounding and exception masks, for a new goroutine that takes over a stack without a switch.
TERN_INLINE void reset_float_control() {
  constexpr uint32_t kStatusFlags = 0x3f;
  constexpr auto kMxcsr = static_cast<uint32_t>(kDefaultFloatControl);
  constexpr auto kX87 = static_cast<uint16_t>(kDefaultFloatControl >> 32);
  uint32_t mxcsr;
  uint16_t x87;
  asm volatile("stmxcsr %0\n fnstcw %1" : "=m"(mxcsr), "=m"(x87));
  if ((mxcsr & ~kStatusFlags) != kMxcsr || x87 != kX87) asm volatile("ldmxcsr %0\n fldcw %1" ::"m"(kMxcsr), "m"(kX87));
}

// The C++ ABI's record of the exceptions that a thread is handling and throwing. Each goroutine needs its own.
struct ExceptionState {
  void* caught = nullptr;
  unsigned uncaught = 0;
};

}  // namespace tern::base
