// Moving a thread from one stack to another.
//
// A context is a stack pointer. Above it lie the floating-point control words, the callee-saved registers and a return
// address, so a scan from there finds every pointer, and an unwinder every frame.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tern/base/internal/arch.h"

extern "C" {
void* tern_switch_context(std::byte** saved, std::byte* next, void* message);
void tern_start_context();
void tern_scrub_stack(const std::byte* low);
void tern_call_with_context(std::byte** saved, void (*function)(void*), void* argument);
void tern_call_on_stack(std::byte* high, void (*function)(void*), void* argument);
}

namespace tern::base {

// The default MXCSR, and above it the default x87 control word.
inline constexpr uint64_t kDefaultFloatControl = 0x037f'0000'1f80;

struct SavedContext {
  uint64_t float_control = kDefaultFloatControl;
  uintptr_t r15_to_r12[4] = {};
  uintptr_t rbx = 0;
  uintptr_t rbp = 0;
  uintptr_t return_address = 0;
};

// Saves the caller's context and resumes `next`, where this call returns `message`.
TERN_INLINE void* switch_context(std::byte** saved, std::byte* next, void* message) {
  return tern_switch_context(saved, next, message);
}

// A context at the top of an unused stack. Resuming it calls `entry` with the message, and that must not return.
TERN_INLINE std::byte* make_context(std::byte* high, void (*entry)(void*)) {
  struct Top {
    SavedContext context;
    uintptr_t end_of_stack[2] = {};
  };
  auto* top = reinterpret_cast<Top*>(high) - 1;
  *top = {.context = {.rbx = reinterpret_cast<uintptr_t>(entry),
                      .return_address = reinterpret_cast<uintptr_t>(tern_start_context)}};
  return reinterpret_cast<std::byte*>(top);
}

// Calls `function` on the present stack. Until it returns or throws, `*saved` is the caller's context.
TERN_INLINE void call_with_context(std::byte** saved, void (*function)(void*), void* argument) {
  tern_call_with_context(saved, function, argument);
}

// Makes `local`, a variable of the caller's, a context from which the caller can be unwound and scanned, but not
// resumed. It spares call_with_context's two returns, each of which is mispredicted after a system call. The stack
// pointer that it implies is wrong, which does not matter in a function that has a frame pointer.
TERN_INLINE std::byte* describe_caller(SavedContext& local) {
  escape(__builtin_frame_address(0));
  asm volatile(
      "movq %%r15, 8(%0)\n movq %%r14, 16(%0)\n movq %%r13, 24(%0)\n movq %%r12, 32(%0)\n"
      "movq %%rbx, 40(%0)\n movq %%rbp, 48(%0)\n leaq 0(%%rip), %%rax\n movq %%rax, 56(%0)" ::"D"(&local)
      : "rax", "memory");
  return reinterpret_cast<std::byte*>(&local);
}

// Calls `function` on the unused stack that ends at `high`.
TERN_INLINE void call_on_stack(std::byte* high, void (*function)(void*), void* argument) {
  tern_call_on_stack(high, function, argument);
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
