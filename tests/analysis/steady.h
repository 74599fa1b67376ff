// The made-up history of a healthy service.
#pragma once

#include "tern/base/nanos.h"
#include "tern/base/settings.h"
#include "tern/v1/analysis.pb.h"

namespace tern::analysis_test {

inline constexpr int64_t kMiB = 1 << 20;
inline constexpr int64_t kSecond = base::kSecond;

// 100 MiB live and 20 MiB outside the heap. Each second it allocates 100 MiB, and runs a cycle of 50 ms.
inline v1::History steady(int seconds = 60) {
  v1::History history;
  history.mutable_process()->set_name("shop");
  for (int64_t second = 0; second <= seconds; ++second) {
    v1::Sample& sample = *history.add_samples();
    sample.set_number(second + 1);
    sample.set_uptime_ns(second * kSecond);
    sample.set_heap_live_bytes(100 * kMiB);
    sample.set_heap_alloc_bytes(150 * kMiB);
    sample.set_heap_inuse_bytes(200 * kMiB);
    sample.set_next_gc_bytes(200 * kMiB);
    sample.set_limit_used_bytes(220 * kMiB);
    sample.set_resident_bytes(230 * kMiB);
    sample.set_total_alloc_bytes((second + 1) * 100 * kMiB);
    sample.set_memory_limit_bytes(base::kNoLimit);
    sample.set_gc_percent(100);
    sample.set_procs(4);
    sample.set_cpu_total_ns(second * kSecond);
    sample.mutable_ledger()->set_live_bytes(100 * kMiB);
    v1::Cycle& cycle = *history.add_cycles();
    cycle.set_number(second + 1);
    cycle.set_trigger(v1::TRIGGER_HEAP);
    cycle.set_start_ns(second * kSecond);
    cycle.set_mark_ns(kSecond / 20);
    cycle.set_background_cpu_ns(kSecond / 20);
    cycle.set_heap_start_bytes(197 * kMiB);
    cycle.set_heap_end_bytes(200 * kMiB);
    cycle.set_heap_marked_bytes(103 * kMiB);
    cycle.set_heap_scanned_bytes(100 * kMiB);
    cycle.set_procs(4);
  }
  return history;
}

}  // namespace tern::analysis_test
