#include "malloc/scavenger.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "malloc/block_cache.h"
#include "malloc/shard.h"
#include "tern/base/keep_errno.h"
#include "tern/base/lock.h"
#include "tern/base/settings.h"
#include "tern/heap/page_heap.h"

namespace tern::heap {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
// The allowance is this much, a share of what is in use, and what was learnt. The first two are what a sleeping program
// is left with, so they only cover the usual ripple.
constexpr size_t kBaseAllowance = 16 * kMiB;
constexpr size_t kAllowanceShare = 16;
// The most that is lent, beyond what is in use.
constexpr size_t kMaxLearnt = 512 * kMiB;
constexpr base::Nanos kChoreInterval = base::kSecond;  // Well within the page heap's idle interval.
// Memory that is taken back later than this would have gone as idle anyway.
constexpr base::Nanos kLearningWindow = 5 * base::kSecond;
// Releases are no smaller than this, so that each system call is worth its cost.
constexpr size_t kMinRelease = 4 * kMiB;
// Bounds the delay that idle pages cause one call, to a few milliseconds.
constexpr size_t kMaxIdleRelease = 64 * kMiB;

constinit base::Lock lock;
// What malloc uses, and the resident pages that it has freed. The managed heap's free pages are the collector's affair.
size_t footprint TERN_GUARDED_BY(lock) = 0;
size_t learnt TERN_GUARDED_BY(lock) = 0;
size_t lately_released TERN_GUARDED_BY(lock) = 0;
base::Nanos last_release TERN_GUARDED_BY(lock) = 0;
uint64_t changes TERN_GUARDED_BY(lock) = 0;
bool has_thread TERN_GUARDED_BY(lock) = false;

// These two are read relaxed: a stale value only moves a chore.
std::atomic<base::Nanos> next_chores{0};
std::atomic<bool> more_to_release{false};

// Returns whether more is waiting.
bool release_idle_malloc_pages() {
  if (!lock.try_lock()) return false;
  const base::LockGuard guard(lock, base::LockGuard::kAlreadyHeld);
  const base::Nanos again = release_idle_pages(kMaxIdleRelease);
  // Pages that have stayed idle were not worth keeping, whoever released them.
  const PageStats pages = page_stats();
  const size_t gone = footprint - std::min(footprint, pages.malloc + pages.free_resident);
  footprint -= gone;
  learnt -= std::min(learnt, gone);
  return again <= base::now();
}

// False once the program has taken and freed no pages for a while, or all its threads have ended. Nothing is lent from
// then on.
bool is_loan_in_use(uint64_t& changes_seen, base::Nanos& changed_at) {
  const bool has_borrower = BlockCache::any_exists();
  const base::LockGuard guard(lock);
  if (std::exchange(changes_seen, changes) != changes) changed_at = base::now();
  has_thread = has_borrower && base::now() - changed_at < kLearningWindow;
  if (!has_thread) learnt = lately_released = 0;
  return has_thread;
}

void* watch_loan(void* /*unused*/) {
  pthread_setname_np(pthread_self(), "tern-malloc");
  uint64_t changes_seen = 0;
  for (base::Nanos changed_at = base::now(); is_loan_in_use(changes_seen, changed_at);) {
    base::futex_wait(std::atomic<uint32_t>(), 0, more_to_release ? 0 : base::now() + kChoreInterval);
    do_malloc_chores();
  }
  note_malloc_pages_changed();
  return nullptr;
}

}  // namespace

constinit std::atomic<bool> scavenger_wants_thread{false};

void note_malloc_pages_changed() {
  if (!lock.try_lock()) return;
  const base::LockGuard guard(lock, base::LockGuard::kAlreadyHeld);
  const PageStats pages = page_stats();
  ++changes;
  if (pages.malloc > footprint && lately_released != 0) {
    if (base::now() - last_release > kLearningWindow) lately_released = 0;
    const size_t taken_back = std::min(pages.malloc - footprint, lately_released);
    lately_released -= taken_back;
    learnt = std::min(learnt + taken_back, kMaxLearnt);
    if (learnt != 0 && base::debug_settings().mallocthread != 0 && !std::exchange(has_thread, true)) {
      scavenger_wants_thread = true;
    }
  }
  footprint = std::clamp(footprint, pages.malloc, pages.malloc + pages.free_resident);
  const size_t allowance = kBaseAllowance + pages.malloc / kAllowanceShare + learnt;
  if (const size_t unused = footprint - pages.malloc; unused >= allowance + kMinRelease) {
    const size_t released = std::min(release_free_pages(unused - allowance), unused);
    footprint -= released;
    lately_released += released;
    last_release = base::now();
  }
}

void do_malloc_chores() {
  const base::Nanos time = base::now();
  base::Nanos due = next_chores.load(std::memory_order_relaxed);
  if (time >= due && next_chores.compare_exchange_strong(due, time + kChoreInterval)) {
    BlockCache::raid(BlockCache::Victims::idle);
    Shard::tidy_all();
  } else if (!more_to_release.load(std::memory_order_relaxed)) {
    return;
  }
  more_to_release = release_idle_malloc_pages();
}

void start_scavenger_thread() {
  if (!scavenger_wants_thread.exchange(false)) return;
  const base::KeepErrno keep;
  // It takes none of the program's signals.
  sigset_t all;
  sigfillset(&all);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  // Without a size, pthread_create takes a lock under which libc may be calling malloc. thread_locals come out of it.
  pthread_attr_setstacksize(&attributes, 8 * kMiB);
  pthread_t thread;
  sigset_t before;
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const bool has_started = pthread_create(&thread, &attributes, watch_loan, nullptr) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
  if (has_started) return;
  const base::LockGuard guard(lock);
  has_thread = false;
  learnt = 0;
}

void forget_scavenger_thread() TERN_UNCHECKED_LOCKING {
  has_thread = scavenger_wants_thread = false;
  learnt = 0;
}

void lock_scavenger() TERN_ACQUIRES(lock) { lock.lock(); }
void unlock_scavenger() TERN_RELEASES(lock) { lock.unlock(); }

}  // namespace tern::heap
