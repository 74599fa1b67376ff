// Marking on the runtime's own threads: a quarter of GOMAXPROCS, and any processors that are idle.
#pragma once

#include <atomic>
#include <cstdint>

#include "mark/marker.h"
#include "tern/base/internal/os.h"

namespace tern::gc {

// Time spent collecting, since the start.
struct alignas(base::kCacheLine) CpuTotals {
  std::atomic<base::Nanos> assist{0};
  std::atomic<base::Nanos> background{0};
  std::atomic<base::Nanos> idle{0};
  std::atomic<base::Nanos> pause{0};

  // As Go counts it, without idle marking.
  base::Nanos charged() const { return assist + background + pause; }
};
inline constinit CpuTotals cpu_totals;

// Threads outside the scheduler that have allocated during this cycle. Each takes a processor's worth of CPU.
inline constinit std::atomic<int> busy_plain_threads{0};

// The collector's thread is the first marker, and calls these.
void begin_background_marking();
// Returns when the work pool is drained. Calls `between_slices` every fraction of a millisecond.
void mark_until_drained(Marker& marker, void (*between_slices)());
void end_background_marking();

}  // namespace tern::gc
