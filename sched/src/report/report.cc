// The thread that fails may have no stack left, or hold malloc's lock. So it only says what happened and stands still,
// and a thread that exists for the purpose prints the stacks. If that gets stuck, the failing thread gives up on it.
#include "report/report.h"

#include <cxxabi.h>

#include <array>
#include <atomic>
#include <cinttypes>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <new>
#include <typeinfo>

#include "core/caller.h"
#include "report/describe.h"
#include "report/traceback.h"
#include "tern/base/backtrace.h"
#include "tern/base/fatal.h"
#include "tern/base/fault_signals.h"
#include "tern/base/settings.h"

namespace tern::sched {
namespace {

using base::Traceback;

enum class Scope : uint8_t {
  culprit,     // And the others, if GOTRACEBACK says so.
  all_users,   // A deadlock has no culprit.
  everything,  // Whatever GOTRACEBACK says.
};

struct Request {
  Scope scope;
  Layout layout = Layout::whole;  // Of the culprit's stack.
  const Goroutine* culprit = nullptr;
  std::byte* context = nullptr;
  int os_id = 0;
};

constexpr uint32_t kIdle = 0, kRequested = 1, kPrinted = 2;

constinit std::atomic<int> failing_thread{0};
constinit std::atomic<int> reporting_thread{0};
constinit std::atomic<uint32_t> phase{kIdle};  // A futex.
constinit std::atomic<uint64_t> progress{0};
constinit Request request{};
constinit std::terminate_handler host_terminate = nullptr;

[[noreturn]] void sleep_for_ever() {
  for (;;) base::nap_until(base::kForever);
}

void print_report() {
  const Traceback level = base::settings().traceback;
  if (level == Traceback::none && request.scope != Scope::everything) return;
  static RuntimeFrames runtime_frames;
  runtime_frames = level >= Traceback::system ? RuntimeFrames::shown : RuntimeFrames::hidden;
  hold_all_stacks();

  std::array<uintptr_t, GoroutineInfo::kMaxFrames> frames;
  if (request.culprit != nullptr) {
    print_goroutine(describe(*request.culprit, request.context, frames), runtime_frames, request.layout);
  } else if (request.scope == Scope::culprit) {
    base::print("\nthread %d [running]:\n", request.os_id);
    print_frames(std::span(frames).first(base::capture_stack(frames, request.context)), 0, runtime_frames);
  }
  if (request.scope == Scope::culprit && level < Traceback::all) return;
  for_each_goroutine(
      [](const GoroutineInfo& goroutine, void*) {
        ++progress;
        if (request.culprit != nullptr && goroutine.id == request.culprit->id) return;
        if (!goroutine.is_runtime || runtime_frames == RuntimeFrames::shown || request.scope == Scope::everything) {
          print_goroutine(goroutine, runtime_frames);
        }
      },
      nullptr);
}

void run_reporter(void* /*unused*/) {
  reporting_thread = base::os_thread_id();
  while (phase == kIdle) base::futex_wait(phase, kIdle);
  try {
    print_report();
  } catch (const std::bad_alloc&) {
    base::print("\t(there is no memory left to print the stacks with)\n");
  }
  phase = kPrinted;
  base::futex_wake(phase);
}

void await_report(void* /*unused*/) {
  constexpr base::Nanos kPatience = 20 * base::kSecond;  // Reading a large program's debug information takes seconds.
  if (request.culprit != nullptr) {
    request.culprit->stack->resting_context = request.context;
    request.culprit->stack->use = Stack::Use::resting;
  }
  phase = kRequested;
  base::futex_wake(phase);
  uint64_t seen = progress;
  for (base::Nanos deadline = base::now() + kPatience; phase != kPrinted;) {
    base::futex_wait(phase, kRequested, deadline);
    if (base::now() < deadline) continue;
    if (std::exchange(seen, progress.load()) == progress) return;
    deadline = base::now() + kPatience;
  }
}

// Returns false for a failure within a failure. Any other thread that fails meanwhile stops here.
bool begin_failure() {
  int none = 0;
  const int self = base::os_thread_id();
  if (base::is_forked_child()) return false;
  if (failing_thread.compare_exchange_strong(none, self)) {
    // No preemption from here on.
    if (Worker* worker = thread_state()->own_worker) ++worker->depth;
    return true;
  }
  if (none != self && reporting_thread != self) sleep_for_ever();
  return false;
}

// After begin_failure.
void print_stacks(Scope scope, Layout layout = Layout::whole) {
  const Goroutine* const self = current_goroutine();
  request = {.scope = scope,
             .layout = layout,
             .culprit = self != nullptr && self->stack != nullptr ? self : nullptr,
             .os_id = base::os_thread_id()};
  base::call_with_context(&request.context, await_report, nullptr);
}

[[noreturn]] void end_process() {
  if (base::settings().traceback == Traceback::crash) {
    std::signal(SIGABRT, SIG_DFL);
    std::abort();
  }
  base::exit_now(2);
}

void print_exception() try {
  const std::type_info* const type = abi::__cxa_current_exception_type();
  if (type == nullptr) return base::print("panic: std::terminate was called\n");
  std::string text = demangle(type->name());
  try {
    throw;
  } catch (const std::bad_alloc& exception) {
    text += ": " + printable(exception.what()) + " (" + base::kMemoryLimits + ")";
  } catch (const std::exception& exception) {
    text += ": " + printable(exception.what());
  } catch (const char* message) {
    if (message != nullptr) text += ": " + printable(message);
  } catch (const std::string& message) {
    text += ": " + printable(message);
  } catch (...) {
    text += " was thrown";
  }
  base::print("panic: %.1900s\n", text.c_str());
} catch (const std::bad_alloc&) {
  base::print("panic: out of memory (%s), with none left to name the exception\n", base::kMemoryLimits);
}

// Nothing catches an exception at the base of a goroutine, so this runs with the thrower's frames still in place.
[[noreturn]] void on_terminate() {
  if (current_goroutine() == nullptr) {
    if (host_terminate != nullptr) host_terminate();
    std::abort();
  }
  if (begin_failure()) {
    print_exception();
    print_stacks(Scope::culprit);
  }
  end_process();
}

bool is_overflow(const base::Fault& fault, const Stack& stack) {
  const base::StackBounds guard{stack.bounds.low - Stack::kGuardSize, stack.bounds.low};
  constexpr size_t kSignalFrame = size_t{16} << 10;  // More than any CPU's registers take.
  const base::StackBounds brink{guard.low, guard.high + kSignalFrame};
  return fault.signal == SIGSEGV &&
         (guard.contains(fault.address) || (fault.lacks_address && brink.contains(fault.sp)));
}

void on_fault(const base::Fault& fault) {
  if (reporting_thread == base::os_thread_id()) {
    base::print("\t(the stack is damaged beyond this point)\n");
    phase = kPrinted;
    base::futex_wake(phase);
    sleep_for_ever();
  }
  const Goroutine* const self = current_goroutine();
  if (self == nullptr || self->stack == nullptr) return;
  if (is_overflow(fault, *self->stack)) report_overflow(*self->stack);
  if (fault.host_handles || !begin_failure()) return;
  base::print("fatal error: unexpected signal\n[signal SIG%s: %s code=0x%x addr=%p pc=0x%" PRIxPTR "]\n", fault.name,
              fault.description, fault.code, fault.address, fault.pc);
  print_stacks(Scope::culprit);
}

void on_quit(const base::Fault& fault) {
  if (begin_failure()) {
    base::print("SIGQUIT: quit\nPC=0x%" PRIxPTR " m=0 sigcode=%d\n", fault.pc, fault.code);
    print_stacks(Scope::everything);
  }
  end_process();
}

// Or main could return while the report is being printed, and the process end with status 0.
void delay_exit() {
  if (failing_thread != 0 && failing_thread != base::os_thread_id() && !base::is_forked_child()) sleep_for_ever();
}

}  // namespace

void on_fatal_error() {
  if (begin_failure()) print_stacks(Scope::culprit);
  end_process();
}

void install_reports() {
  constexpr size_t kReporterStack = size_t{1} << 20;  // Demangling recurses.
  base::start_vital_thread("tern-report", run_reporter, kReporterStack);
  host_terminate = std::set_terminate(on_terminate);
  base::catch_faults(on_fault);
  base::catch_quit(on_quit);
  std::atexit(delay_exit);
}

void report_deadlock() {
  if (begin_failure()) {
    base::print("fatal error: all goroutines are asleep - deadlock!\n");
    print_stacks(Scope::all_users);
  }
  end_process();
}

void report_thread_exhaustion(int threads, size_t goroutines, base::Nanos waited) {
  if (begin_failure()) {
    base::print("runtime: all %d threads have been blocked for %" PRId64
                " s, while %zu goroutines wait for one (see tern::set_max_threads and ulimit -u)\n"
                "fatal error: thread exhaustion\n",
                threads, waited / base::kSecond, goroutines);
    print_stacks(Scope::all_users);
  }
  end_process();
}

void report_overflow(const Stack& stack) {
  if (begin_failure()) {
    base::print(
        "runtime: goroutine stack exceeds its %zu KiB. For a larger one use tern::go({.stack_size = BYTES}, ...), or "
        "set TERN_STACK for all goroutines\nfatal error: stack overflow\n",
        stack_class_size(stack.size_class) >> 10);
    print_stacks(Scope::culprit, Layout::folded);
  }
  end_process();
}

}  // namespace tern::sched
