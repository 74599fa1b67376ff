// Go's kind of report, for the ways in which a process with goroutines ends badly.
#pragma once

#include <cstddef>

#include "tern/base/nanos.h"

namespace tern::sched {

struct Stack;

// Hooks fatal errors, std::terminate, faults and SIGQUIT.
void install_reports();

// Supervisor::report_fatal_error.
void on_fatal_error();

[[noreturn]] void report_deadlock();
[[noreturn]] void report_thread_exhaustion(int threads, size_t goroutines, base::Nanos waited);
// Called on `stack`, or in the handler of a fault in its guard.
[[noreturn]] void report_overflow(const Stack& stack);

}  // namespace tern::sched
