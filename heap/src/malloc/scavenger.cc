#include "malloc/scavenger.h"

#include <algorithm>

#include "tern/base/lock.h"
#include "tern/heap/page_heap.h"

namespace tern::heap {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
// The allowance is this much, a share of what is in use, and what was learnt. glibc's trim threshold goes as high.
constexpr size_t kBaseAllowance = 64 * kMiB;
constexpr size_t kAllowanceShare = 4;
// The most that a program which repeats a spike and then stops calling malloc is left with.
constexpr size_t kMaxLearnt = 512 * kMiB;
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

}  // namespace

void note_malloc_pages_changed() {
  if (!lock.try_lock()) return;
  const base::LockGuard guard(lock, base::LockGuard::kAlreadyHeld);
  const PageStats pages = page_stats();
  if (pages.malloc > footprint && lately_released != 0) {
    if (base::now() - last_release > kLearningWindow) lately_released = 0;
    const size_t taken_back = std::min(pages.malloc - footprint, lately_released);
    lately_released -= taken_back;
    learnt = std::min(learnt + taken_back, kMaxLearnt);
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

void lock_scavenger() TERN_ACQUIRES(lock) { lock.lock(); }
void unlock_scavenger() TERN_RELEASES(lock) { lock.unlock(); }

}  // namespace tern::heap
