// What holds of a thread's cache outside its own calls, even at a signal in the middle of the inline path.
#include "tern/heap/thread_cache.h"

namespace tern::heap {

bool ThreadCache::is_valid_entry(const Entry& entry, const Lane& lane) {
  if (entry.span == nullptr) return entry.run.empty() && !entry.holds_span;
  const SpanLayout& layout = kSpanLayouts[lane.kind().size_class];
  if (!entry.listed || !lane.shelf().owns(entry.span) || entry.next_slot > layout.slots) return false;
  if (entry.run.empty()) return true;

  const std::byte* const start = entry.span->start();
  if (entry.run.end() != start + size_t{entry.next_slot} * layout.size) return false;
  // A white run may have been marked since, through a stale word. A black one may have been swept, if its span went
  // back.
  const uint8_t* const marks = marks_of(entry.span->first_page(), lane.kind().size_class);
  const PageEntry page = page_entry(entry.span->first_page());
  base::BumpRange run = entry.run;
  for (; !run.empty(); run = run.rest(layout.size)) {
    if (run.next < start || (run.next - start) % layout.size != 0) return false;
    const size_t slot = layout.slot_at(run.next - start);
    const uint8_t mark = base::load_relaxed(marks[slot]);
    const bool is_in_colour = mark == kFresh ? entry.black : !(entry.black && entry.holds_span);
    if (mark == kFree || !is_in_colour || entry.span->managed.lane_of(slot, page) != lane.id()) return false;
  }
  return run.next == run.end();
}

bool ThreadCache::is_valid() {
  const size_t lanes = Lane::count();
  size_t listed = 0;
  for (size_t index = 1; index < lanes; ++index) {
    const auto lane = static_cast<LaneId>(index);
    if (!is_valid_entry(entry_of(lane), Lane::at(lane))) return false;
    listed += entry_of(lane).listed ? 1 : 0;
  }
  for (LaneId lane = active_; lane != LaneId::none; lane = entry_of(lane).next_active) {
    if (listed-- == 0 || static_cast<size_t>(lane) >= lanes || !entry_of(lane).listed) return false;
  }
  return listed == 0;
}

}  // namespace tern::heap
