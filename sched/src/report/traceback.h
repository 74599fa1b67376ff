// Printing stacks in the layout of Go's tracebacks, on stderr.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tern/sched/internal/inspect.h"

namespace tern::sched {

enum class RuntimeFrames : bool { hidden, shown };

// `folded` is for a runaway recursion: each function once, with a short name, and no more than fit a screen.
enum class Layout : bool { whole, folded };

void print_goroutine(const GoroutineInfo& goroutine, RuntimeFrames runtime_frames, Layout layout = Layout::whole);

// `elided` frames are missing from the middle.
void print_frames(std::span<const uintptr_t> frames, size_t elided, RuntimeFrames runtime_frames);

// `symbol` itself if it is not a C++ name.
std::string demangle(const char* symbol);

// With control characters as \xNN, so that it cannot forge a line or drive a terminal.
std::string printable(std::string_view text);

}  // namespace tern::sched
