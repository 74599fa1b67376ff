// A thread's side of a handshake.
//
// A signal must never reach a safe thread, or a blocking call would fail with EINTR. So the sender first moves the
// thread from running to signalled, only the handler moves it back, and only a running thread can become safe.
#include "tern/base/thread.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "handshake_signal.h"
#include "registry.h"
#include "tern/base/fatal.h"
#include "tern/base/keep_errno.h"
#include "tern/base/sanitizer.h"
#include "tern/base/sole_runtime.h"

TERN_DEFINE_THREAD_LOCAL(tern::base::FastPaths, tern_fast_paths)

namespace tern::base {

alignas(kOsPageSize) std::byte closed_lanes[kLaneTableSize];

namespace {

// With an unlimited stack, glibc reports all the free address space below the main thread's, which others may map.
constexpr size_t kMaxStackSize = size_t{1} << 30;

// The host may have swallowed a signal. The sender of one that is merely late has had long enough by then.
constexpr int kTriesBeforeResend = 1 << 20;

std::atomic<void (*)(Thread&, void*)> interrupt_hook{nullptr};
std::atomic<void (*)(Thread&)> detach_hook{nullptr};
bool forked_child = false;
pthread_key_t exit_key;

// Here, because whatever stores a Ptr links this file.
[[gnu::constructor(101)]] void check_copies() { require_sole_runtime(); }

StackBounds find_native_stack() {
  pthread_attr_t attributes;
  if (const int error = pthread_getattr_np(pthread_self(), &attributes); error != 0) {
    fatal(
        "cannot find the thread's stack (%s). That takes a little memory, and for the main thread /proc and a "
        "descriptor (see ulimit -n)",
        strerrordesc_np(error));
  }
  void* low = nullptr;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &low, &size);
  pthread_attr_destroy(&attributes);
  std::byte* high = static_cast<std::byte*>(low) + size;
  return {high - std::min(size, kMaxStackSize), high};
}

void install() {
  TERN_CHECK(pthread_key_create(&exit_key, Registry::on_exit) == 0);
  pthread_atfork(nullptr, nullptr, Registry::after_fork_in_child);
  take_handshake_signal();
}

}  // namespace

Thread& Registry::attach() {
  const KeepErrno keep;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, install);
  const StackBounds stack = find_native_stack();

  Thread* thread = newest;
  while (thread != nullptr && (thread->attached_ || thread->attached_.exchange(true))) thread = thread->next_;
  if (thread == nullptr) {
    thread = new (map_zeroed(sizeof(Thread))) Thread;
    const LockGuard guard(lock);
    thread->next_ = newest;
    if (thread->next_ != nullptr) {
      thread->index_ = thread->next_->index_ + 1;
      thread->round = thread->next_->round;
    }
    newest = thread;
  }
  thread->depth_ = 1;
  thread->os_id_ = gettid();
  fast_paths()->thread = thread;
  unblock_handshake_signal();
  thread->become_running();
  thread->native_stack_ = stack;
  thread->fake_stack = current_fake_stack();
  thread->set_stack(stack);
  thread->set_lanes(thread->lanes_);
  pthread_setspecific(exit_key, thread);
  thread->leave_runtime();
  return *thread;
}

void Registry::on_exit(void* record) {
  Thread& thread = *static_cast<Thread*>(record);
  // Not before the next round of key destructors: the host's may use thread_local Ptrs, which lie on this stack.
  if (std::exchange(thread.exiting_, true)) return detach(thread);
  pthread_setspecific(exit_key, record);
}

void Registry::detach(Thread& thread) {
  thread.exiting_ = false;
  thread.enter_runtime();
  if (const auto hook = detach_hook.load()) hook(thread);
  thread.become_safe(Snapshot{});
  *fast_paths().operator->() = FastPaths{};
  thread.attached_ = false;
}

void Registry::after_fork_in_child() {
  Thread* self = Thread::current();
  forked_child = forked_child || has_started_runtime_thread();
  for (Thread* thread = newest; thread != nullptr; thread = thread->next_) {
    forked_child = forked_child || (thread != self && thread->attached_);
  }
  new (&lock) Lock;
  if (self == nullptr) return;
  // The requester and any signal on its way stayed with the parent.
  self->os_id_ = gettid();
  self->requested_ = Thread::kNone;
  self->state_ = self->state_ >= Thread::kSafe ? Thread::kSafe : Thread::kRunning;
}

void Registry::on_signal(int /*signal*/, siginfo_t* info, void* context) {
  const KeepErrno keep;
  Thread* thread = Thread::current();
  uint32_t signalled = Thread::kSignalled;
  const bool ours = thread != nullptr && thread->state_.compare_exchange_strong(signalled, Thread::kRunning);
  if (ours) {
    const bool wants_hook = thread->interrupted_.exchange(false);
    if (thread->depth_ == 0) {
      if (const auto hook = interrupt_hook.load(); wants_hook && hook != nullptr) {
        ++thread->depth_;
        thread->in_handler_ = true;
        hook(*thread, context);
        thread->in_handler_ = false;
        --thread->depth_;
      }
      thread->answer(true);
    }
  }
  // The kernel merges two pending signals, so one of the host's may have stood in for ours.
  if (info->si_code != SI_TKILL) pass_to_host(info, context);
}

void Registry::send_signal(Thread& thread) {
  uint32_t running = Thread::kRunning;
  if (thread.state_.compare_exchange_strong(running, Thread::kSignalled)) send_handshake_signal(thread.os_id_);
}

void Registry::recover_lost_signals() {
  if (!take_handshake_signal()) return;
  for (const Thread* thread = newest; thread != nullptr; thread = thread->next_) {
    if (thread->state_ == Thread::kSignalled) send_handshake_signal(thread->os_id_);
  }
}

Thread& Thread::attach_slow() { return Registry::attach(); }

void Thread::detach() {
  if (Thread* thread = current()) {
    pthread_setspecific(exit_key, nullptr);
    Registry::detach(*thread);
  }
}

void Thread::interrupt() {
  interrupted_ = true;
  Registry::send_signal(*this);
}

[[gnu::noinline]] void Thread::answer(bool interrupted) {
  Snapshot snapshot;
  snapshot.registers.capture();
  snapshot.sp = stack_pointer();
  snapshot.interrupted = interrupted || in_handler_;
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
  published_ = snapshot;
  published_.interrupted = snapshot.interrupted || in_handler_;
  int tries = 0;
  for (uint32_t running = kRunning; !state_.compare_exchange_strong(running, kSafe); running = kRunning) {
    unblock_handshake_signal();  // Returning from a system call delivers it.
    yield_cpu();
    if (++tries % kTriesBeforeResend == 0) {
      Registry::recover_lost_signals();
      send_handshake_signal(os_id_);
    }
  }
  if (requested_ != kNone) Registry::notify_requester();
}

void Thread::become_running() {
  for (uint32_t seen = kSafe; !state_.compare_exchange_strong(seen, kRunning); seen = kSafe) {
    if (seen == kAwaited || state_.compare_exchange_strong(seen, kAwaited)) futex_wait(state_, kAwaited);
  }
}

void Thread::enter_from_blocking() {
  if (depth_ == 1) become_running();
}

void Thread::leave_to_blocking() {
  if (depth_ == 1) become_safe(blocking_snapshot_);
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
  if (stack_.contains(blocking_snapshot_.sp)) blocking_snapshot_.sp = std::min(blocking_snapshot_.sp, address);
}

void BlockingScope::begin(const Snapshot& snapshot) {
  // Attached now, because the scope's code might otherwise attach it, unprotected.
  Thread& thread = Thread::attach();
  if (thread.blocking_) return;
  TERN_CHECK(thread.depth_ == 0);
  thread_ = &thread;
  thread.enter_runtime();
  fast_paths()->stack_size = 0;
  fast_paths()->lanes = closed_lanes;
  thread.blocking_snapshot_ = snapshot;
  thread.blocking_ = true;
  thread.leave_runtime();
}

BlockingScope::~BlockingScope() {
  if (thread_ == nullptr) return;
  thread_->enter_runtime();
  thread_->blocking_ = false;
  thread_->exposed_object_ = nullptr;
  thread_->set_stack(thread_->stack_);
  thread_->set_lanes(thread_->lanes_);
  thread_->leave_runtime();
}

void set_interrupt_hook(void (*hook)(Thread&, void*)) { interrupt_hook = hook; }
void set_detach_hook(void (*hook)(Thread&)) { detach_hook = hook; }
bool is_forked_child() { return forked_child; }

}  // namespace tern::base
