// Measures the process for the pacer. The governor's lock guards it.
#pragma once

#include <cstdint>

#include "tern/gc/internal/pacer/facts.h"

namespace tern::gc {

class Gauge {
 public:
  // Reading the resident size takes about 10 microseconds, so this keeps it to 1% of one thread's time.
  static constexpr base::Nanos kFresh = base::kMillisecond;

  // Asks the kernel again, if what it last said is older than `max_age`.
  void refresh(base::Nanos max_age);
  // `heap` is passed through.
  Readings read(int64_t heap) const;

  // What counts against the limit, and is not the heap's own pages.
  int64_t beside_heap() const { return outside_heap_ + page_tables_; }

 private:
  int64_t lazily_freed(base::Nanos time, int64_t heap_resident);

  int64_t outside_heap_ = 0;  // Anonymous resident memory.
  base::Nanos measured_at_ = 0;
  int64_t page_tables_ = 0;
  base::Nanos page_tables_at_ = 0;
  int64_t lazily_freed_ = 0;
  int64_t heap_resident_then_ = 0;
  base::Nanos lazily_freed_at_ = 0;
};

}  // namespace tern::gc
