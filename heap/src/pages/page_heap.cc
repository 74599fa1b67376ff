// Free pages are kept in two sets, resident and released, and allocation prefers the first. System calls that take
// long run without the lock, on pages that are in neither set meanwhile.
#include "tern/heap/page_heap.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <utility>

#include "pages/free_runs.h"
#include "pages/span_invariants.h"
#include "pages/walk_budget.h"
#include "tern/base/fatal.h"
#include "tern/base/lock.h"
#include "tern/base/settings.h"
#include "tern/base/vector_registers.h"
#include "tern/heap/free_observer.h"

TERN_DEFINE_THREAD_LOCAL(tern::heap::FreeInterest, tern_free_interest)

namespace tern::heap {
namespace {

static_assert(kPageSize % base::kOsPageSize == 0, "any free page can be given back by itself");
constexpr size_t kHugePages = base::kHugePageSize / kPageSize;
// The arena begins with a gap as long as the longest span of small objects. A compiler may add a slot's offset to the
// arena's address before it adds the span's, and spill that sum, which would keep one of the first objects alive.
constexpr size_t kUnusedPages = 16;
// Below this, one half-used huge page would be a large share of the heap. By Use: a managed heap soon fills it.
constexpr size_t kMinPagesForHuge[] = {(size_t{6} << 20) / kPageSize, (size_t{32} << 20) / kPageSize};
// A growing heap has this share of its size faulted in ahead, up to what the fastest thread fills in a time slice.
constexpr size_t kLeadShare = 32;
constexpr size_t kMaxLeadPages = 4 * kHugePages;
// How far the resident size may pass the most that was lately in use, before holes that fit nothing are released.
constexpr size_t kSlackShare = 16;
constexpr size_t kSlackPages = (size_t{4} << 20) / kPageSize;
// Long blocks of malloc's leave holes of their own size, and the next hole that fits one is not far off. This is about
// what best fit needs for sizes that vary by five times.
constexpr size_t kMinLongBlockPages = (size_t{256} << 10) / kPageSize;
constexpr size_t kSlackShareForLongBlocks = 2;
// Free pages that a whole interval has not needed are idle. A guess: long enough to span a busy service's cycles.
constexpr base::Nanos kIdleInterval = 3 * base::kSecond;
// Bounds one system call, which holds up page faults on other threads.
constexpr size_t kMaxPagesPerRelease = 2 * kHugePages;
// After this many locked ranges in one pass, the whole heap is taken to be locked.
constexpr size_t kMaxRefusals = 64;

constinit base::Lock lock;
// These four change under the lock. page_stats() reads their sizes without it.
constinit FreeRuns resident{1};
constinit FreeRuns released{2};
size_t used_pages[2];                     // By Use.
std::atomic<size_t> pages_in_transit{0};  // Free and taken for resident, but in neither set.
constinit WalkBudget walk_budget TERN_GUARDED_BY(lock);

bool has_pager TERN_GUARDED_BY(lock) = false;
bool is_growing TERN_GUARDED_BY(lock) = false;  // Fresh pages were needed, and none has been freed since.
std::atomic<bool> pager_is_wanted{false};
std::atomic<uint64_t> pager_turns{0};  // Odd while it faults.
constinit base::Signal pager_wake_up;

size_t peak_used_pages TERN_GUARDED_BY(lock) = 0;
std::atomic<size_t> ceiling_pages{std::numeric_limits<size_t>::max()};
// Probably by mlockall. Each interval, and each request to release all, tries again.
bool pages_are_locked TERN_GUARDED_BY(lock) = false;

size_t fewest_resident_free TERN_GUARDED_BY(lock) = 0;  // In the current interval.
size_t idle_pages TERN_GUARDED_BY(lock) = 0;            // Found idle, and still to be released.
base::Nanos interval_end TERN_GUARDED_BY(lock) = 0;

size_t total_used() TERN_REQUIRES(lock) { return used_pages[0] + used_pages[1]; }
size_t total_resident() TERN_REQUIRES(lock) { return total_used() + resident.pages() + pages_in_transit; }

bool is_valid() TERN_REQUIRES(lock) {
  const size_t usable = std::max(arena_pages(), kUnusedPages) - kUnusedPages;
  return total_resident() + released.pages() == usable && resident.is_valid() && released.is_valid();
}

void note_resident_shrank() TERN_REQUIRES(lock) {
  fewest_resident_free = std::min(fewest_resident_free, resident.pages());
  idle_pages = std::min(idle_pages, resident.pages());
}

void count_used(Use use, size_t first, size_t pages, bool is_used) TERN_REQUIRES(lock) {
  size_t& used = used_pages[static_cast<size_t>(use)];
  base::store_release(used, is_used ? used + pages : used - pages);
  for (const size_t end = first + pages; first < end;) {
    const size_t count = std::min(base::align_up(first + 1, kChunkPages), end) - first;
    uint8_t& chunk = pages_used_in_chunk[first / kChunkPages];
    base::store_release<uint8_t>(chunk, is_used ? chunk + count : chunk - count);
    first += count;
  }
  peak_used_pages = std::max(peak_used_pages, total_used());
  note_resident_shrank();
  TERN_ASSERT(!walk_budget.allows(arena_pages()) || is_valid());
}

std::byte* page_address(size_t page) { return arena.at(page << kPageShift); }
bool huge_pages_are_on() { return base::debug_settings().disablethp == 0; }
bool releases_lazily() { return base::debug_settings().madvdontneed == 0; }

// This and the functions up to take() may let go of the lock for a while.
void open_to_huge_pages(size_t first, size_t pages) TERN_REQUIRES(lock) {
  lock.unlock();
  base::allow_huge_pages(page_address(first), pages << kPageShift, true);
  lock.lock();
}

size_t release(size_t pages) TERN_REQUIRES(lock) {
  size_t done = 0;
  size_t refusals = 0;
  Span* locked = nullptr;  // By mlock. They are set aside until the end, so that the rest get their turn.
  while (done < pages && !pages_are_locked) {
    Span* run = resident.largest();
    if (run == nullptr) break;
    // From the end, in whole huge pages where the run has them, so that none is split without need.
    const size_t end = run->first_page() + run->pages;
    const size_t wanted = std::min({pages - done, kMaxPagesPerRelease, size_t{run->pages}});
    const size_t first = std::max(run->first_page(), base::align_down(end - wanted, kHugePages));
    resident.remove(*run, first, end - first);
    pages_in_transit += end - first;
    lock.unlock();
    for (const size_t page : {first, end}) base::split_huge_page_at(page_address(page));
    const bool discarded = base::discard(page_address(first), (end - first) << kPageShift, releases_lazily());
    if (discarded) discard_tables(first, end - first);
    lock.lock();
    if (discarded) {
      pages_in_transit -= end - first;
      released.insert(first, end - first);
      done += end - first;
    } else {
      arena.spans[first].pages = end - first;
      arena.spans[first].next = std::exchange(locked, &arena.spans[first]);
      if (++refusals == kMaxRefusals) pages_are_locked = true;
    }
  }
  while (locked != nullptr) {
    const Span& piece = *std::exchange(locked, locked->next);
    pages_in_transit -= piece.pages;
    resident.insert(piece.first_page(), piece.pages);
  }
  TERN_ASSERT(!walk_budget.allows(arena_pages()) || is_valid());
  return done;
}

size_t most_resident_with(size_t fresh_pages, size_t slack_share = kSlackShare) TERN_REQUIRES(lock) {
  const size_t peak = std::max(peak_used_pages, total_used() + fresh_pages);
  return std::min(peak + peak / slack_share + kSlackPages, ceiling_pages.load());
}

// Makes room for `pages` fresh ones.
void hold_resident_size(size_t pages, Use use) TERN_REQUIRES(lock) {
  const bool is_long_block = use == Use::malloc && pages > kMinLongBlockPages;
  const size_t ceiling = most_resident_with(pages, is_long_block ? kSlackShareForLongBlocks : kSlackShare);
  const size_t after = total_resident() + pages;
  if (after > ceiling) release(std::min(after - ceiling, std::max(pages, kHugePages)));
}

// Among many threads, those that are about to release pages can be off their CPUs while the others take fresh ones.
void await_transit_at_ceiling(size_t pages) TERN_REQUIRES(lock) {
  while (pages_in_transit != 0 && total_resident() + pages > ceiling_pages && resident.find(pages) == nullptr) {
    lock.unlock();
    base::yield_cpu();
    lock.lock();
  }
}

bool grow(size_t pages) TERN_REQUIRES(lock) {
  const size_t first = std::max(arena.size >> kPageShift, kUnusedPages);
  if (!grow_arena((pages + kUnusedPages) << kPageShift)) return false;
  released.insert(first, (arena.size >> kPageShift) - first);
  return true;
}

Span* find_released(size_t pages) TERN_REQUIRES(lock) {
  if (Span* run = released.find(pages)) return run;
  if (!grow(pages)) {
    if (pages > resident.pages() + released.pages()) return nullptr;
    release(resident.pages());  // Free runs of both sets may then merge.
  }
  return released.find(pages);
}

// Moves huge pages of `run`, if it has enough, to the resident set, so that `pages` fit there. Only these faults may
// take huge pages: if the range stayed open to them, the kernel would fill it again after parts of it were released.
bool fault_in_huge_pages(Span& run, size_t pages) TERN_REQUIRES(lock) {
  const size_t first = base::align_up(run.first_page(), kHugePages);
  const size_t count = base::align_up(pages - std::min(resident.run_at(first - 1), pages - 1), kHugePages);
  if (first + count > run.first_page() + run.pages) return false;
  // Each of many threads would otherwise fault in one of its own.
  if (total_resident() + count > ceiling_pages || pages_in_transit > total_used() / kSlackShare) return false;
  released.remove(run, first, count);
  pages_in_transit += count;
  lock.unlock();
  base::allow_huge_pages(page_address(first), count << kPageShift, true);
  for (size_t page = first; page < first + count; page += kHugePages) {
    *reinterpret_cast<volatile std::byte*>(page_address(page)) = std::byte{0};
  }
  base::allow_huge_pages(page_address(first), count << kPageShift, false);
  lock.lock();
  pages_in_transit -= count;
  resident.insert(first, count);
  return true;
}

size_t lead_pages() TERN_REQUIRES(lock) { return std::min(total_used() / kLeadShare, kMaxLeadPages); }

void wake_pager() {
  if (!pager_is_wanted.exchange(true)) pager_wake_up.notify_all();
}

bool fault_one_ahead() TERN_REQUIRES(lock) {
  constexpr size_t kHoldsOne = 2 * kHugePages;
  // It makes no room for itself, or it would release and fault in the same pages for ever.
  if (total_resident() + kHugePages > most_resident_with(0)) return false;
  // Short runs are not passed over for ever, or the arena would only grow.
  if (released.find(kHoldsOne) == nullptr && released.pages() < total_used()) grow(kHoldsOne);
  Span* const run = released.find(kHoldsOne);
  ++pager_turns;
  const bool has_faulted = run != nullptr && fault_in_huge_pages(*run, 1);
  ++pager_turns;
  return has_faulted;
}

Span* take(FreeRuns& from, Span& run, size_t pages, Use use) TERN_REQUIRES(lock) {
  from.remove(run, run.first_page(), pages);
  run = Span{};
  run.pages = pages;
  run.use = use;
  run.zeroed = &from == &released && !releases_lazily();
  count_used(use, run.first_page(), pages, true);
  if (is_growing && resident.pages() < lead_pages()) wake_pager();
  return &run;
}

void clear_tables(size_t first, size_t pages) {
  set_page_entries(first, pages, {});
  constexpr size_t kCardsPerPage = kPageSize / kCardSize;
  const size_t end = (first + pages) * kCardsPerPage;
  // Cards that were never written stay unmapped.
  const size_t dirty = base::find_byte<false>(arena.cards, first * kCardsPerPage, end, kCardClean);
  base::fill(arena.cards + dirty, end - dirty, kCardClean);
}

void give_back(const Span& span, size_t first, size_t pages) {
  const Use use = span.use;
  clear_tables(first, pages);
  if (span.huge_pages) base::allow_huge_pages(page_address(first), pages << kPageShift, false);
  const bool is_released = span.is_moved && base::renew(page_address(first), pages << kPageShift);
  const base::LockGuard guard(lock);
  (is_released ? released : resident).insert(first, pages);
  count_used(use, first, pages, false);
  is_growing = false;
}

}  // namespace

Span* allocate_span(size_t pages, Use use, Source source) {
  if (pages >= size_t{1} << RunTag::kPageBits) return nullptr;
#ifndef TERN_MALLOC_ALONE
  base::clear_vector_registers();  // Or a thread that only calls malloc could keep dead owners of its blocks.
#endif
  const base::LockGuard guard(lock);
  if (use == Use::managed && source != Source::resident) await_transit_at_ceiling(pages);
  if (Span* run = source != Source::fresh ? resident.find(pages) : nullptr) return take(resident, *run, pages, use);
  if (source == Source::resident) return nullptr;
  if (!huge_pages_are_on()) source = Source::sparse;

  hold_resident_size(pages, use);
  bool huge =
      source == Source::dense && pages < kHugePages && total_used() >= kMinPagesForHuge[static_cast<size_t>(use)];
  if (huge && has_pager) {
    huge = false;
    is_growing = true;
    wake_pager();
  }
  Span* run = find_released(pages);
  while (huge && run != nullptr && fault_in_huge_pages(*run, pages)) {
    if (Span* faulted = resident.find(pages)) return take(resident, *faulted, pages, use);
    run = find_released(pages);  // Another thread took the pages before them.
  }
  if (run == nullptr) return nullptr;
  Span* span = take(released, *run, pages, use);
  span->huge_pages = source == Source::dense && pages >= kHugePages;
  if (span->huge_pages) open_to_huge_pages(span->first_page(), pages);
  return span;
}

void free_span(Span* span) { give_back(*span, span->first_page(), span->pages); }

void discard_pages_of(Span& span, std::span<std::byte> pages) {
  if (base::discard(pages.data(), pages.size())) span.is_moved = true;
}

bool resize_span(Span* span, size_t pages) {
  const size_t end = span->first_page() + span->pages;
  if (pages <= span->pages) {
    if (pages < span->pages) give_back(*span, span->first_page() + pages, span->pages - pages);
    span->pages = pages;
    return true;
  }
  const size_t wanted_end = span->first_page() + pages;
  const base::LockGuard guard(lock);
  // The room behind it may be several runs, of the two sets in turn, and then the unused part of the arena.
  size_t room_end = end;
  while (room_end < wanted_end && run_tags[room_end].pages != 0) room_end += run_tags[room_end].pages;
  if (room_end < wanted_end && (room_end != arena.size >> kPageShift || !grow(wanted_end - room_end))) return false;
  for (size_t page = end; page < wanted_end;) {
    const size_t count = std::min<size_t>(run_tags[page].pages, wanted_end - page);
    (resident.run_at(page) != 0 ? resident : released).remove(arena.spans[page], page, count);
    page += count;
  }
  count_used(span->use, end, wanted_end - end, true);
  span->pages = pages;
  hold_resident_size(0, span->use);
  return true;
}

size_t skip_free_pages(size_t offset) {
  constexpr size_t kChunkSize = kChunkPages << kPageShift;
  const size_t chunks = base::load_relaxed(arena.size) / kChunkSize;
  if (offset / kChunkSize >= chunks) return offset;
  return std::max(offset, base::find_byte<false>(pages_used_in_chunk, offset / kChunkSize, chunks, 0) * kChunkSize);
}

void fault_pages_ahead() {
  for (;;) {
    {
      const base::LockGuard guard(lock);
      has_pager = true;
      while (is_growing) {
        if (!fault_one_ahead()) is_growing = false;
        if (resident.pages() >= 2 * lead_pages()) break;
      }
      pager_is_wanted = false;
    }
    pager_wake_up.wait([] { return pager_is_wanted.load(); });
  }
}

void halt_pager() {
  lock.lock();
  is_growing = false;
  const uint64_t turn = pager_turns;
  lock.unlock();
  while (turn % 2 != 0 && pager_turns == turn) base::yield_cpu();
}

bool takes_huge_pages() {
  return huge_pages_are_on() &&
         page_stats().managed >> kPageShift >= kMinPagesForHuge[static_cast<size_t>(Use::managed)];
}

size_t release_free_pages(size_t bytes) {
  const base::LockGuard guard(lock);
  if (bytes >= arena.size) pages_are_locked = false;
  const size_t done = release(std::min((bytes >> kPageShift) + 1, resident.pages()));
  note_resident_shrank();
  return done << kPageShift;
}

base::Nanos release_idle_pages(size_t max_bytes) {
  const base::Nanos time = base::now();
  const base::LockGuard guard(lock);
  if (time >= interval_end) {
    idle_pages = std::min(fewest_resident_free, resident.pages());
    fewest_resident_free = resident.pages();
    interval_end = time + kIdleInterval;
    pages_are_locked = false;
    peak_used_pages = std::min(peak_used_pages, total_used() + resident.pages() - idle_pages);
  }
  const size_t pages = std::min(idle_pages, max_bytes >> kPageShift);
  const size_t done = release(pages);
  idle_pages -= std::min(idle_pages, std::max(pages, done));
  fewest_resident_free -= std::min(fewest_resident_free, done);
  if (resident.pages() == 0 || pages_are_locked) return base::kForever;
  return idle_pages > 0 ? time : interval_end;
}

void set_resident_ceiling(size_t bytes) { ceiling_pages = bytes >> kPageShift; }

void release_past_ceiling() {
  const base::LockGuard guard(lock);
  if (const size_t ceiling = ceiling_pages; total_resident() > ceiling) release(total_resident() - ceiling);
  note_resident_shrank();
}

bool passes_ceiling(size_t pages) {
  const PageStats stats = page_stats();
  return ((stats.managed + stats.malloc) >> kPageShift) + pages > ceiling_pages;
}

PageStats page_stats() {
  return {base::load_relaxed(used_pages[static_cast<size_t>(Use::managed)]) << kPageShift,
          base::load_relaxed(used_pages[static_cast<size_t>(Use::malloc)]) << kPageShift,
          (resident.pages() + pages_in_transit) << kPageShift, released.pages() << kPageShift};
}

bool page_heap_is_valid() {
  const base::LockGuard guard(lock);
  return is_valid();
}

void lock_page_heap() TERN_ACQUIRES(lock) { lock.lock(); }
void unlock_page_heap() TERN_RELEASES(lock) { lock.unlock(); }

}  // namespace tern::heap
