// The registers of the code that a signal interrupted. `context` is always the handler's third argument.
#pragma once

#include <sys/syscall.h>
#include <ucontext.h>

#include <csignal>
#include <cstdint>
#include <span>

#include "tern/base/internal/arch.h"

namespace tern::base {

inline const greg_t* registers_of(const void* context) {
  return static_cast<const ucontext_t*>(context)->uc_mcontext.gregs;
}

inline uintptr_t interrupted_pc(const void* context) { return static_cast<uintptr_t>(registers_of(context)[REG_RIP]); }

inline Frame interrupted_frame(const void* context) {
  const greg_t* const registers = registers_of(context);
  return {.pc = interrupted_pc(context),
          .sp = reinterpret_cast<std::byte*>(registers[REG_RSP]),
          .fp = static_cast<uintptr_t>(registers[REG_RBP]),
          .bx = static_cast<uintptr_t>(registers[REG_RBX]),
          .is_exact = true};
}

// All of them. The kernel puts the vector registers above the context, and their size in the end of the x87 part.
inline std::span<const std::byte> saved_registers(const void* context) {
  const auto* const vectors = static_cast<const ucontext_t*>(context)->uc_mcontext.fpregs;
  const auto* const first = reinterpret_cast<const std::byte*>(registers_of(context));
  if (vectors == nullptr) return {first, sizeof(gregset_t)};
  const auto& sizes = reinterpret_cast<const _fpx_sw_bytes*>(vectors + 1)[-1];
  const size_t size = sizes.magic1 == FP_XSTATE_MAGIC1 ? sizes.xstate_size : sizeof *vectors;
  return {first, reinterpret_cast<const std::byte*>(vectors) + size};
}

// Goes on where the signal struck, without the rest of its handler.
[[noreturn]] inline void return_from_signal(const void* context) {
  asm volatile("movq %0, %%rsp\n syscall" ::"r"(context), "a"(SYS_rt_sigreturn) : "memory");
  __builtin_unreachable();
}

// Of the frame that longjmp would go back to. glibc scrambles it with a secret of the process's.
inline const std::byte* stack_pointer_in(const void* jump_buffer) {
  constexpr int kIndex = 6;
  uintptr_t word = static_cast<const uintptr_t*>(jump_buffer)[kIndex];
  asm("rorq $17, %0\n xorq %%fs:0x30, %0" : "+r"(word));
  return reinterpret_cast<const std::byte*>(word);
}

}  // namespace tern::base
