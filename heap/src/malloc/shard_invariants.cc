// What holds of a shard whenever its lock is free. Other threads may add to its inbox during a walk.
#include "malloc/shard.h"

namespace tern::heap {

bool Shard::owns(Span* span) const { return is_valid_slab(span) && slab_of(*span).shard == index(); }

bool Shard::stock_is_valid(SizeClass size_class) const {
  const Stock& stock = stocks_[size_class];
  const Span* last = nullptr;
  size_t available = 0;
  for (Span* span = stock.head; span != nullptr; last = span, span = span->next) {
    if (!owns(span) || span->previous != last) return false;
    // It may be wholly free: slots can reach the inbox while a new span is fetched, and those are handed out first.
    const Slab& slab = slab_of(*span);
    if (slab.size_class != size_class || slab.available == 0) return false;
    available += slab.available;
  }
  return last == stock.tail && available == stock.available;
}

bool Shard::spares_are_valid() const {
  size_t pages = 0;
  for (size_t list = 0; list < kSizeClassCount; ++list) {
    for (Span* span = spares_[list]; span != nullptr; span = span->next) {
      if (!owns(span) || spare_list_of(span->pages) != list || span->zeroed || span->is_moved) return false;
      const Slab& slab = slab_of(*span);
      if (slab.allocated || slab.returned != 0) return false;
      if (slab.size_class != kLarge && slab.available != kBlockClasses[slab.size_class].slots) return false;
      pages += span->pages;
      if (pages > spare_pages_) return false;  // Which also ends a walk in a circle.
    }
  }
  return pages == spare_pages_;
}

bool Shard::inbox_is_valid() const {
  // In this order, because a sender adds its pages before its span.
  Span* span = inbox_.load(std::memory_order_acquire);
  for (size_t left = inbox_pages_.load(std::memory_order_relaxed); span != nullptr;) {
    if (!owns(span) || slab_of(*span).returned == 0 || span->pages > left) return false;
    left -= span->pages;
    span = slab_of(*span).next_returned;
  }
  return true;
}

bool Shard::lists_are_valid() const {
  for (SizeClass size_class = 0; size_class < kSizeClassCount; ++size_class) {
    if (!stock_is_valid(size_class)) return false;
  }
  return spares_are_valid() && inbox_is_valid();
}

bool Shard::is_valid() {
  const base::LockGuard guard(lock_);
  return lists_are_valid();
}

}  // namespace tern::heap
