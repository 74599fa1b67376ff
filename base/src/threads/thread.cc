// A thread's side of a handshake.
//
// A signal must never reach a safe thread, or a blocking call would fail with EINTR. So the sender first moves the
// thread from running to signalled, only the handler moves it back, and only a running thread can become safe.
//
// A thread stays attached through all its destructors, since any of them may use a Ptr. Whoever finds that it has ended
// buries its record: the next handshake, or a thread that attaches.
#include "tern/base/internal/thread.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <optional>
#include <utility>

#include "libc/call.h"
#include "os/registers.h"
#include "tern/base/fatal.h"
#include "tern/base/fiber.h"
#include "tern/base/internal/bits.h"
#include "tern/base/internal/os.h"
#include "tern/base/keep_errno.h"
#include "tern/base/sanitizer.h"
#include "tern/base/sole_runtime.h"
#include "tern/base/stack_walk.h"
#include "tern/base/supervisor.h"
#include "threads/handshake_signal.h"
#include "threads/registry.h"

TERN_DEFINE_THREAD_LOCAL(tern::base::FastPaths, tern_fast_paths)

namespace tern::base {

alignas(kOsPageSize) std::byte closed_lanes[kLaneTableSize];

namespace {

// With an unlimited stack, glibc reports all the free address space below the main thread's, which others may map.
constexpr size_t kMaxStackSize = size_t{1} << 30;

bool forked_child = false;

[[gnu::used]] constexpr auto kWrappers = libc::install_wrappers;

// Here, because whatever stores a Ptr links this file.
[[gnu::constructor(101)]] void check_copies() { require_sole_runtime(); }

StackBounds find_native_stack() {
  pthread_attr_t attributes;
  if (const int error = pthread_getattr_np(pthread_self(), &attributes); error != 0) {
    fatal(
        "cannot find the thread's stack (%s). That takes a little memory, and for the main thread /proc and a "
        "descriptor (see ulimit -n)",
        error_text(error));
  }
  void* low = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &low, &size);
  pthread_attr_destroy(&attributes);
  std::byte* high = static_cast<std::byte*>(low) + size;
  return {high - std::min(size, kMaxStackSize), high};
}

Snapshot snapshot_of(const void* signal_context) {
  const Frame frame = interrupted_frame(signal_context);
  return {.frame = frame, .low = frame.sp - kRedZone, .signal_frame = saved_registers(signal_context)};
}

}  // namespace

bool Registry::has_ended(Thread& thread) { return thread.attached_ && ThreadRecord::of(thread).lifeline.has_ended(); }

// What it allocated from, and what it had yet to shade, stay with the record. Handshakes go on seeing to those.
void Registry::bury(Thread& thread) {
  ThreadRecord::of(thread).lifeline.forget();
  ThreadRecord::of(thread).ticket.issue();
  thread.published_ = {};
  thread.blocking_ = thread.runs_while_safe_ = false;
  thread.safe_depth_ = thread.user_scopes_ = 0;
  thread.state_ = Thread::kSafe;
  roster.add_unused(ThreadRecord::of(thread));
}

// Nothing tells that a thread has ended, so each new one looks at some records. That leaves few of the dead unburied,
// at a cost that does not grow with the living.
Thread* Registry::take_unused_record() {
  constexpr int kLooks = 64;
  static constinit std::atomic<Thread*> cursor{nullptr};
  if (Thread* const unused = roster.take_unused()) return unused;
  Thread* thread = cursor;
  for (int look = 0; look < kLooks && newest != nullptr; ++look, thread = thread->next_) {
    if (thread == nullptr) thread = newest;
    if (!has_ended(*thread)) continue;
    const LockGuard guard(lock);
    if (has_ended(*thread)) bury(*thread);
  }
  cursor = thread;
  return roster.take_unused();
}

Thread& Registry::attach() {
  const KeepErrno keep;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    unforked = static_cast<bool*>(map_zeroed(kOsPageSize));
    madvise(unforked, kOsPageSize, MADV_WIPEONFORK);
    *unforked = true;
    pthread_atfork(nullptr, nullptr, after_fork_in_child);
  });
  const StackBounds stack = find_native_stack();

  Thread* thread = take_unused_record();
  if (thread == nullptr) {
    thread = new (map_zeroed(sizeof(ThreadRecord))) ThreadRecord;
    const LockGuard guard(lock);
    thread->next_ = newest;
    if (thread->next_ != nullptr) thread->index_ = thread->next_->index_ + 1;
    newest = thread;
  }

  ThreadRecord::of(*thread).lifeline.hold();
  thread->depth_ = 1;
  thread->os_id_ = os_thread_id();
  fast_paths()->thread = thread;
  unblock_handshake_signal();
  thread->become_running();
  thread->native_stack_ = stack;
  thread->fake_stack = current_fake_stack();
  thread->set_stack(stack, stack.high - sizeof(void*));
  thread->set_lanes(thread->lanes_);
  thread->leave_runtime();
  return *thread;
}

void Registry::detach(Thread& thread) {
  thread.enter_runtime();
  thread.become_safe(Snapshot{});
  *fast_paths().operator->() = FastPaths{};
  ThreadRecord::of(thread).lifeline.let_go();
  roster.add_unused(ThreadRecord::of(thread));
}

void Registry::after_fork_in_child() {
  Thread* self = Thread::current();
  forked_child = forked_child || has_started_runtime_thread();
  for (Thread* thread = newest; thread != nullptr; thread = thread->next_) {
    forked_child = forked_child || (thread != self && thread->attached_ && !has_ended(*thread));
  }
  *unforked = !forked_child;
  new (&lock) Lock;
  roster.after_fork_in_child();
  if (self == nullptr) return;
  // The requester and any signal on its way stayed with the parent.
  self->os_id_ = os_thread_id();
  ThreadRecord::of(*self).lifeline.forget();
  ThreadRecord::of(*self).lifeline.hold();
  ThreadRecord::of(*self).ticket.issue();
  self->requested_ = Thread::kNone;
  self->state_ = self->state_ >= Thread::kSafe ? Thread::kSafe : Thread::kRunning;
}

void Registry::on_signal(uint32_t ticket, void* context) {
  Thread* const thread = Thread::current();
  if (thread == nullptr || !ThreadRecord::of(*thread).ticket.redeem(ticket)) return;
  uint32_t signalled = Thread::kSignalled;
  if (!thread->state_.compare_exchange_strong(signalled, Thread::kHandling)) return;
  const bool is_interrupt = thread->interrupted_.exchange(false);
  if (thread->depth_ != 0) {
    thread->state_ = Thread::kRunning;
    return;
  }
  thread->signal_context_ = context;
  call_on_stack(std::end(ThreadRecord::of(*thread).handler_stack), is_interrupt ? handle_interrupt : handle_signal,
                thread);
}

void Registry::handle_interrupt(void* record) {
  const KeepErrno keep;
  Thread& thread = *static_cast<Thread*>(record);
  if (const Supervisor* above = supervisor) {
    ++thread.depth_;
    above->on_interrupt(thread, thread.signal_context_);
    --thread.depth_;
  }
  handle_signal(record);
}

void Registry::handle_signal(void* record) {
  const KeepErrno keep;
  Thread& thread = *static_cast<Thread*>(record);
  thread.answer();
  thread.signal_context_ = nullptr;
  thread.state_ = Thread::kRunning;
  // A requester that has just found it in the handler has sent nothing.
  if (thread.requested_ != Thread::kNone) notify_requester();
}

int Registry::send_signal(Thread& thread) {
  uint32_t running = Thread::kRunning;
  if (!thread.state_.compare_exchange_strong(running, Thread::kSignalled)) return resend_overdue_signal(thread);
  return send_ticket(thread, ThreadRecord::of(thread).ticket.issue(), false);
}

int Registry::resend_overdue_signal(Thread& thread) {
  if (thread.state_ != Thread::kSignalled) return 0;
  const std::optional<uint32_t> ticket = ThreadRecord::of(thread).ticket.reissue_if_overdue();
  // The thread itself has had the earlier signal by now, unless that is lost.
  return ticket ? send_ticket(thread, *ticket, &thread != Thread::current()) : 0;
}

int Registry::send_ticket(Thread& thread, uint32_t ticket, bool may_have_one_coming) {
  const int error = send_handshake_signal(thread.os_id_, ticket);
  if (error == 0 || (may_have_one_coming && error != ESRCH)) {
    ThreadRecord::of(thread).ticket.note_sent(ticket);
  } else {
    uint32_t signalled = Thread::kSignalled;
    thread.state_.compare_exchange_strong(signalled, Thread::kRunning);
  }
  return error;
}

Thread& Thread::attach_slow() { return Registry::attach(); }

void Thread::detach() {
  if (Thread* thread = current()) Registry::detach(*thread);
}

void Thread::interrupt() {
  interrupted_ = true;
  Registry::send_signal(*this);
}

[[gnu::noinline]] void Thread::answer() {
  const Snapshot snapshot = signal_context_ != nullptr ? snapshot_of(signal_context_) : Snapshot::here();
  if (has_asan()) fake_stack = current_fake_stack();  // An exiting thread loses its own.
  // A signal that arrives meanwhile leaves its request to this loop.
  while (requested_.load(std::memory_order_relaxed) != kNone) {
    ++depth_;
    compiler_fence();
    Registry::answer(*this, snapshot);
    compiler_fence();
    --depth_;
    compiler_fence();
  }
}

void Thread::become_safe(const Snapshot& snapshot) {
  const bool in_handler = signal_context_ != nullptr;
  published_ = in_handler ? snapshot_of(signal_context_) : snapshot;
  if (has_asan()) fake_stack = current_fake_stack();
  for (uint32_t from = kRunning; !state_.compare_exchange_strong(from = in_handler ? kHandling : kRunning, kSafe);) {
    unblock_handshake_signal();  // Returning from a system call delivers it.
    // The child of vfork shares the record, and its parent takes no signal until the child is done.
    if (os_thread_id() != os_id_) {
      state_ = kRunning;
    } else {
      Registry::resend_overdue_signal(*this);  // There may be no requester left to do it.
    }
    yield_cpu();
  }
  if (requested_ != kNone) Registry::notify_requester();
}

void Thread::become_running() {
  const State running = signal_context_ != nullptr ? kHandling : kRunning;
  for (uint32_t seen = kSafe; !state_.compare_exchange_strong(seen, running); seen = kSafe) {
    if (seen == kAwaited || state_.compare_exchange_strong(seen, kAwaited)) futex_wait(state_, kAwaited);
  }
  if (stillness_.load(std::memory_order_relaxed) != kHasRun) [[unlikely]] {
    Registry::roster.note_running(ThreadRecord::of(*this));
  }
}

void Thread::close_fast_paths() {
  fast_paths()->stack_size = 0;
  fast_paths()->lanes = closed_lanes;
}

void Thread::open_fast_paths() {
  exposed_object_ = nullptr;
  set_stack(stack_, deepest_ptr_);
  set_lanes(lanes_);
}

// A handler of the host's may use Ptrs meanwhile, so the thread is as in a BlockingScope. The extra depth keeps one
// that comes during the change from taking the thread for safe.
Thread::Outer Thread::begin_wait(const Snapshot& snapshot) {
  const Outer outer{blocking_, runs_while_safe_.load(std::memory_order_relaxed), safe_depth_, blocking_snapshot_};
  ++depth_;
  compiler_fence();
  close_fast_paths();
  blocking_snapshot_ = snapshot;
  runs_while_safe_.store(false, std::memory_order_relaxed);
  safe_depth_ = depth_ - 1;
  compiler_fence();
  blocking_ = true;
  leave_to_blocking();
  return outer;
}

void Thread::end_wait(const Outer& outer) {
  ++depth_;
  compiler_fence();
  become_running();
  blocking_ = outer.blocking;
  compiler_fence();
  safe_depth_ = outer.safe_depth;
  runs_while_safe_.store(outer.runs_while_safe, std::memory_order_relaxed);
  blocking_snapshot_ = outer.snapshot;
  if (!blocking_) open_fast_paths();
  compiler_fence();
  --depth_;
}

void Thread::enter_from_blocking() {
  if (depth_ == safe_depth_ + 1) become_running();
}

void Thread::leave_to_blocking() {
  if (depth_ == safe_depth_ + 1) become_safe(blocking_snapshot_);
  compiler_fence();
  --depth_;
}

void Thread::set_lanes(std::byte* lanes) {
  lanes_ = lanes;
  // Sanitizers must be told of every allocation, which only the slow path does.
  if (!blocking_ && !is_sanitized()) fast_paths()->lanes = lanes;
}

void Thread::expose_slot(const void* slot) {
  auto* address = static_cast<std::byte*>(const_cast<void*>(slot));
  if (blocking_snapshot_.low == nullptr) blocking_snapshot_ = {.frame = {.sp = address}, .low = address};
  if (stack_.contains(blocking_snapshot_.low)) blocking_snapshot_.low = std::min(blocking_snapshot_.low, address);
}

void Thread::deepen_stack(std::byte* deepest_ptr) {
  deepest_ptr_ = std::min(deepest_ptr_, deepest_ptr);
  if (!blocking_) set_stack(stack_, deepest_ptr_);
}

BlockingScope::BlockingScope(BlockingCall& call, Body body) : call_(&call) {
  begin({.frame = frame_of_context(call.context), .low = call.context}, body);
}

void BlockingScope::begin(const Snapshot& snapshot, Body body) {
  // Attached now, because the scope's code might otherwise attach it, unprotected.
  Thread& thread = Thread::attach();
  if (thread.blocking_ && thread.depth_ != 0) return;
  TERN_CHECK(thread.depth_ == 0);
  thread_ = &thread;
  thread.enter_runtime();
  if (call_ != nullptr && thread.stack_root != nullptr && Registry::has_its_threads()) told_ = supervisor;
  if (told_ != nullptr) told_->begin_call(*call_);
  body_ = body;
  thread.user_scopes_ += body == Body::user_code ? 1 : 0;
  ran_while_safe_ = thread.runs_while_safe_.load(std::memory_order_relaxed);
  thread.runs_while_safe_.store(body == Body::user_code, std::memory_order_relaxed);
  is_nested_ = thread.blocking_;
  if (!is_nested_) {
    thread.close_fast_paths();
    thread.blocking_snapshot_ = snapshot;
    thread.blocking_ = true;
  }
  thread.leave_runtime();
}

void BlockingScope::end() {
  if (thread_ == nullptr) return;
  Thread& thread = *std::exchange(thread_, nullptr);
  thread.enter_runtime();
  thread.runs_while_safe_.store(ran_while_safe_, std::memory_order_relaxed);
  thread.user_scopes_ -= body_ == Body::user_code ? 1 : 0;
  if (!is_nested_) {
    thread.blocking_ = false;
    thread.open_fast_paths();
  }
  if (told_ != nullptr && Registry::has_its_threads()) told_->end_call(*call_);
  thread.leave_runtime();
}

bool is_forked_child() { return forked_child; }

}  // namespace tern::base
