#include "tern/heap/thread_cache.h"

#include <algorithm>
#include <new>
#include <utility>

#include "managed/runs.h"
#include "tern/base/fatal.h"
#include "tern/heap/page_heap.h"

namespace tern::heap {
namespace {

static_assert(Lane::kMaxLanes * ThreadCache::kEntrySize == base::kLaneTableSize);

// In spans. Each retiring halves an appetite, and a cycle does that twice, so a busy kind still holds its span.
constexpr size_t kMaxAppetite = 4;
// What objects with destructors own is only looked at between runs.
constexpr size_t kMaxRunWithDestructors = 128;
constexpr size_t kMaxOwnedBytesPerRun = size_t{256} << 10;
// About 30 microseconds of work. Longer zeroing must not hold up a handshake.
constexpr size_t kMaxZeroingWithoutPoll = size_t{1} << 20;

struct alignas(base::kCacheLine) Totals {
  std::atomic<int64_t> white{0};
  std::atomic<int64_t> black{0};
  std::atomic<int64_t> owned{0};
  std::atomic<int64_t> objects{0};
  std::atomic<int64_t> owners{0};
};
constinit Totals totals;

// A span that was swept before the last cycle ended will be swept again, and that must not free what is allocated now.
Mark colour_for(const Span& span) {
  const Colours now = colours.load();
  return now.black || span.managed.epoch != now.epoch ? kFresh : kYoung;
}

}  // namespace

Allocated total_allocated() { return {totals.white, totals.black, totals.owned, totals.objects, totals.owners}; }

ThreadCache& ThreadCache::create(base::Thread& thread) {
  auto* cache = new (base::map_zeroed(sizeof(ThreadCache))) ThreadCache;
  thread.cache = cache;
  thread.set_lanes(cache->table_);
  return *cache;
}

void ThreadCache::count(const Lane& lane, bool black, int64_t slots, size_t slot_size) {
  (black ? unreported_.black : unreported_.white) += slots * static_cast<int64_t>(slot_size);
  unreported_.owned += slots * static_cast<int64_t>(lane.owned_bytes.load(std::memory_order_relaxed));
  unreported_.objects += slots;
  if (lane.kind().may_own_memory()) unreported_.owners += slots;
}

Allocated ThreadCache::report() {
  if (unreported_.white != 0) totals.white += unreported_.white;
  if (unreported_.black != 0) totals.black += unreported_.black;
  if (unreported_.owned != 0) totals.owned += unreported_.owned;
  if (unreported_.objects != 0) totals.objects += unreported_.objects;
  if (unreported_.owners != 0) totals.owners += unreported_.owners;
  return std::exchange(unreported_, {});
}

// How many of `slots` a run may have. A sampled slot is a run by itself, so the inline path needs no counter.
size_t ThreadCache::cut_at_sample(Entry& entry, size_t slots, size_t slot_size) {
  // When a run is retired depends on how it was cut, so drawing again for its slots would bias the profile.
  if (entry.unsampled != 0) {
    slots = std::min<size_t>(slots, entry.unsampled);
    entry.unsampled -= slots;
    return slots;
  }
  if (!entry.sample_next) {
    if (const uint32_t changes = sample_rate_changes; changes != rate_changes_) [[unlikely]] {
      rate_changes_ = changes;
      until_sample_ = sample_distance();
    }
    if (until_sample_ >= slots * slot_size) [[likely]] {
      until_sample_ -= slots * slot_size;
      return slots;
    }
    if (const size_t before = std::exchange(until_sample_, sample_distance()) / slot_size; before > 0) {
      entry.sample_next = true;
      return before;
    }
  }
  entry.sample_next = false;
  sampled_ = true;
  return 1;
}

size_t ThreadCache::next_run_length(const Lane& lane) {
  return std::min<size_t>(entry_of(lane.id()).appetite + 1, lane.kind().may_own_memory()
                                                                ? kMaxRunWithDestructors
                                                                : kSpanLayouts[lane.kind().size_class].slots);
}

bool ThreadCache::take_span(Entry& entry, const Lane& lane) {
  entry.span = lane.shelf().take_span(lane.id());
  if (entry.span == nullptr) return false;
  entry.holds_span = true;
  entry.next_slot = base::load_relaxed(entry.span->managed.next_slot);
  if (!entry.listed) entry.next_active = std::exchange(active_, lane.id());
  entry.listed = true;
  return true;
}

void ThreadCache::put_span(Entry& entry, const Lane& lane) {
  entry.holds_span = false;
  base::store_release(entry.span->managed.next_slot, entry.next_slot);
  lane.shelf().put_span(*entry.span, entry.next_slot < kSpanLayouts[lane.kind().size_class].slots);
}

bool ThreadCache::next_run(Entry& entry, Lane& lane, bool alone) {
  const Kind& kind = lane.kind();
  const SpanLayout& layout = kSpanLayouts[kind.size_class];
  Span& span = *entry.span;
  uint8_t* const marks = marks_of(span.first_page(), kind.size_class);
  const size_t first = base::find_byte<true>(marks, entry.next_slot, layout.slots, kFree);
  entry.next_slot = first;
  if (first == layout.slots) return false;

  size_t most = alone ? 1 : next_run_length(lane);
  if (kind.may_own_memory()) {
    most = std::min(most, kMaxOwnedBytesPerRun / (lane.owned_bytes.load(std::memory_order_relaxed) + 1) + 1);
  }
  const size_t slots = cut_at_sample(entry, count_run(span, lane, first, most), layout.size);
  const Mark colour = colour_for(span);
  entry.run = cut_run(span, lane, first, slots, colour);
  entry.appetite = std::min(entry.appetite + slots, kMaxAppetite * layout.slots);
  entry.next_slot = layout.slot_at(entry.run.end() - span.start());
  entry.black = colour != kYoung;
  count(lane, entry.black, static_cast<int64_t>(slots), layout.size);
  TERN_ASSERT(is_valid_entry(entry, lane));
  return true;
}

std::byte* ThreadCache::allocate_small(Lane& lane, bool alone) {
  Entry& entry = entry_of(lane.id());
  std::byte* slot = nullptr;
  const SpanLayout& layout = kSpanLayouts[lane.kind().size_class];
  while (!entry.run.take(layout.size, slot)) {
    if (!entry.holds_span && !take_span(entry, lane)) return nullptr;
    if (!next_run(entry, lane, alone) || 2U * entry.appetite < layout.slots) put_span(entry, lane);
  }
  return slot;
}

std::byte* ThreadCache::allocate_large(base::Thread& thread, Lane& lane, size_t size, bool zero) {
  const size_t alignment = lane.kind().alignment;
  const size_t padded = base::align_up(size + (alignment > kPageSize ? alignment : 0), sizeof(void*));
  // A spare byte keeps a pointer just past the object inside its span. The second page's record holds the mark.
  Span* span = lane.shelf().new_span(std::max<size_t>(padded / kPageSize + 1, 2));
  if (span == nullptr) return nullptr;
  span->managed.object_size = padded;
  if (zero && !span->zeroed) {
    const auto clear = [&] { base::fill(span->start(), padded, 0); };
    size > kMaxZeroingWithoutPoll ? thread.while_safe(clear) : clear();
  }
  if (!zero && lane.kind().destroy != nullptr) lane.life_of(span->start()) = kUnconstructed;
  span->managed.epoch = colours.load().epoch;
  const Mark colour = colour_for(*span);
  *marks_of(span->first_page(), kLarge) = colour;
  lane.shelf().publish(*span, lane.id());
  count(lane, colour != kYoung, 1, padded);
  Entry alone{};
  cut_at_sample(alone, 1, padded);
  std::byte* const object = lane.object_in(span->start());
  lane.shelf().put_span(*span, false);
  base::order_stores();  // As in cut_run.
  return object;
}

void ThreadCache::retire(bool interrupted) {
  TERN_ASSERT(!is_active() || is_valid());
  while (active_ != LaneId::none) {
    Lane& lane = Lane::at(active_);
    Entry& entry = entry_of(active_);
    active_ = entry.next_active;
    entry.listed = false;
    if (entry.span == nullptr) continue;

    const SpanLayout& layout = kSpanLayouts[lane.kind().size_class];
    base::BumpRange run = std::exchange(entry.run, {});
    size_t unused = 0;
    for (base::BumpRange left = run; !left.empty(); left = left.rest(layout.size)) ++unused;
    entry.appetite = (entry.appetite - std::min<size_t>(entry.appetite, unused)) / 2;
    // The inline path may have passed its test already. It will take the next slot, which therefore stays allocated.
    if (interrupted && unused > 0) {
      run = run.rest(layout.size);
      --unused;
    }
    if (unused != 0 && lane.shelf().take_back(*entry.span, run)) {
      entry.next_slot = layout.slot_at(run.next - entry.span->start());
      entry.unsampled += unused;
      count(lane, entry.black, -static_cast<int64_t>(unused), layout.size);
    }
    if (entry.holds_span) put_span(entry, lane);
    entry.span = nullptr;
  }
  report();
}

}  // namespace tern::heap
