// Code that the scheduler must not put to sleep, for those who cannot use a RuntimeScope because they may not attach
// the thread.
#pragma once

#include <cstddef>

#include "tern/base/internal/arch.h"

// Puts a function among those whose instructions the scheduler recognises. What it calls is not covered.
#define TERN_NO_PREEMPT [[gnu::section("tern_no_preempt")]]

// Likewise for the runtime's functions that another malloc may call with its lock held.
#define TERN_CALLED_BY_MALLOC [[gnu::section("tern_called_by_malloc")]]

namespace tern::base {

struct NoPreemptCode {
  const char* begin;
  const char* end;
};

struct NoPreemptDepth {
  size_t value = 0;
};
TERN_THREAD_LOCAL(NoPreemptDepth, tern_no_preempt_depth, no_preempt_depth)

// Covers whatever the thread runs while it lives. Scopes nest, and must not span a goroutine switch.
class NoPreemptScope {
 public:
  TERN_INLINE NoPreemptScope() { enter(); }
  TERN_INLINE ~NoPreemptScope() { leave(); }
  NoPreemptScope(const NoPreemptScope&) = delete;
  NoPreemptScope& operator=(const NoPreemptScope&) = delete;

  TERN_INLINE static void enter() {
    ++no_preempt_depth()->value;
    compiler_fence();
  }
  TERN_INLINE static void leave() {
    compiler_fence();
    --no_preempt_depth()->value;
  }
  // For the thread's own signal handler.
  TERN_INLINE static bool is_active() { return no_preempt_depth().load<size_t, 0>() != 0; }
};

}  // namespace tern::base

// Where those functions lie. tern::malloc defines it, because not every linker shows a section's own bounds to a shared
// runtime. Without that it is empty.
extern "C" [[gnu::visibility("default")]] tern::base::NoPreemptCode tern_no_preempt_code;
