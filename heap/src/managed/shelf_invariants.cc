// What holds of a shelf's lists whenever its lock is free.
#include <algorithm>

#include "pages/span_invariants.h"
#include "tern/heap/shelf.h"

namespace tern::heap {

bool Shelf::owns(const Span* span) const {
  if (!is_span(span) || span->use != Use::managed) return false;
  const auto leads_here = [&](size_t page) {
    const PageEntry entry = page_entry(page);
    // A cycle may have added kScanned.
    return (entry.flags == flags_ || entry.flags == (flags_ | kScanned)) && entry.lane() != LaneId::none &&
           entry.size_class == size_class_ && entry.first_page == span->first_page();
  };
  const bool fits = size_class_ == kLarge ? span->managed.object_size < span->bytes()
                                          : span->pages == kSpanLayouts[size_class_].pages;
  return fits && leads_here(span->first_page()) && leads_here(span->first_page() + span->pages - 1);
}

bool Shelf::lists_are_valid() const {
  const auto holds_only = [this](const List& list, auto belongs) {
    const Span* last = nullptr;
    size_t most = arena_pages();  // Ends a walk in a circle.
    for (const Span* span = list.head; span != nullptr; last = span, span = span->next) {
      if (most-- == 0 || !owns(span) || !belongs(span->managed)) return false;
    }
    return last == nullptr || last == list.tail;
  };
  const auto is_current = [epoch = epoch_](const ManagedSpan& span) { return span.epoch == epoch; };
  return std::ranges::all_of(with_room_, [&](const List& list) { return holds_only(list, is_current); }) &&
         holds_only(full_, is_current) &&
         holds_only(unswept_, [&](const ManagedSpan& span) { return !is_current(span); }) &&
         holds_only(old_, [](const ManagedSpan& span) { return span.has_old; });
}

bool Shelf::is_valid() {
  const base::LockGuard guard(lock_);
  return lists_are_valid();
}

}  // namespace tern::heap
