// The registers of the code that a signal interrupted.
#pragma once

#include <ucontext.h>

#include <cstdint>

namespace tern::base {

// `context` is the handler's third argument.
inline const greg_t* registers_of(const void* context) {
  return static_cast<const ucontext_t*>(context)->uc_mcontext.gregs;
}

inline uintptr_t interrupted_pc(const void* context) { return static_cast<uintptr_t>(registers_of(context)[REG_RIP]); }

}  // namespace tern::base
