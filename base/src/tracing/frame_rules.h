// How to get from a frame to its caller's, read from the unwind tables that the compiler leaves for exceptions.
//
// libgcc reads them too, but under locks: its own, for tables that a JIT has registered, and in some builds the
// loader's. A walk may start inside malloc or a signal handler, on a thread that holds either. So nothing here takes a
// lock or allocates. Code that has no tables in a loaded file has no rule.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tern/base/loaded_files.h"

namespace tern::base {

// One word, so that threads can share a cache of them.
struct FrameRule {
  enum Kind : uint64_t { kUnknown, kCall, kSignal, kOutermost };
  // The registers that compilers and the loader find a frame by.
  enum Base : uint64_t { kSp, kFp, kBx };
  // Otherwise a register was saved that many words below the caller's stack pointer.
  enum Saved : uint64_t { kUnchanged = 0, kAtFp = 1023 };

  Kind kind : 2 = kUnknown;
  // The caller's stack pointer is base + offset. If `is_indirect`, it is the word there plus `addend`.
  Base base : 2 = kSp;
  uint64_t is_indirect : 1 = 0;
  uint64_t addend : 7 = 0;
  uint64_t fp : 10 = kUnchanged;
  uint64_t bx : 10 = kUnchanged;
  int64_t offset : 32 = 0;
};

// For one walk, by one thread.
class FrameRules {
 public:
  // Unless the code `is_running` on a stack that stands still, its library may be unloaded at any moment.
  explicit FrameRules(bool is_running) : is_running_(is_running) {}

  // `pc` may be any word.
  FrameRule at(uintptr_t pc);

 private:
  bool is_running_;
  LoadedFile file_;  // That the last address lay in.
};

// Where the kernel started the program.
uintptr_t program_entry();

}  // namespace tern::base
