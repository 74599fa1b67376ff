// Looking at goroutines from outside, for reports.
#pragma once

#include <span>

#include "core/goroutine_record.h"
#include "tern/sched/internal/inspect.h"

namespace tern::sched {

// Keeps every goroutine that has a stack from running on, for good.
void hold_all_stacks();

// `context` is where it stands still, or null. The result refers to `frames`, which has room for kMaxFrames.
GoroutineInfo describe(const Goroutine& goroutine, const std::byte* context, std::span<uintptr_t> frames);

}  // namespace tern::sched
