// What holds of a lane's lists whenever its lock is free.
#include "pages/span_invariants.h"
#include "tern/heap/lane.h"

namespace tern::heap {

bool Lane::owns(const Span* span) const {
  if (!is_span(span) || span->use != Use::managed) return false;
  const auto leads_here = [&](size_t page) {
    const PageEntry entry = page_entry(page);
    return (entry.flags & kManaged) != 0 && entry.lane() == id() && entry.size_class == kind_.size_class &&
           entry.first_page == span->first_page();
  };
  const bool fits = kind_.size_class == kLarge ? span->managed.object_size < span->bytes()
                                               : span->pages == kSpanLayouts[kind_.size_class].pages;
  return fits && leads_here(span->first_page()) && leads_here(span->first_page() + span->pages - 1);
}

bool Lane::lists_are_valid() const {
  const auto holds_only = [this](const List& list, auto belongs) {
    const Span* last = nullptr;
    size_t most = arena_pages();  // Ends a walk in a circle.
    for (const Span* span = list.head; span != nullptr; last = span, span = span->next) {
      if (most-- == 0 || !owns(span) || !belongs(span->managed)) return false;
    }
    return last == nullptr || last == list.tail;
  };
  const auto is_current = [epoch = epoch_](const ManagedSpan& span) { return span.epoch == epoch; };
  return holds_only(with_room_, is_current) && holds_only(full_, is_current) &&
         holds_only(unswept_, [&](const ManagedSpan& span) { return !is_current(span); }) &&
         holds_only(old_, [](const ManagedSpan& span) { return span.has_old; });
}

bool Lane::is_valid() {
  const base::LockGuard guard(lock_);
  return lists_are_valid();
}

}  // namespace tern::heap
