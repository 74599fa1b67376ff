// Measures the process for the pacer. The governor's lock guards it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "tern/gc/internal/pacer/facts.h"

namespace tern::gc {

class Gauge {
 public:
  // Reading the resident size takes about 10 microseconds, so this keeps it to 1% of one thread's time.
  static constexpr base::Nanos kFresh = base::kMillisecond;

  // Asks the kernel again, if what it last said is older than `max_age`. It looks closer when near `limit`.
  void refresh(base::Nanos max_age, int64_t limit);
  // `heap` is passed through.
  Readings read(int64_t heap) const;

  // What counts against the limit, and is not the heap's own pages.
  int64_t beside_heap() const { return std::max(outside_heap_, counted_outside_) + page_tables_; }

 private:
  int64_t lazily_freed(base::Nanos time, int64_t heap_resident);
  void count_outside(int64_t resident);

  // Anonymous resident memory, less the heap's pages. Those that are not touched yet make this too small.
  int64_t outside_heap_ = 0;
  // The same, by asking which of the heap's pages are resident. That takes a walk of its page tables.
  int64_t counted_outside_ = 0;
  std::optional<int64_t> outside_when_counted_;
  base::Nanos measured_at_ = 0;
  int64_t page_tables_ = 0;
  base::Nanos page_tables_at_ = 0;
  int64_t lazily_freed_ = 0;
  int64_t heap_resident_then_ = 0;
  base::Nanos lazily_freed_at_ = 0;
};

}  // namespace tern::gc
