#include "pacing/cycle_log.h"

#include <algorithm>
#include <atomic>

#include "tern/base/lock.h"

namespace tern {
namespace {

// The writer never waits. A reader copies a record, and keeps the copy if the writer has not come round to it since.
// One spare record is the one being written.
constexpr size_t kRingSize = kCycleHistory + 1;
constinit CycleRecord ring[kRingSize];
std::atomic<uint64_t> ended{0};
constinit base::Signal cycle_ended;

std::atomic<uint64_t> forced_count{0};
std::atomic<uint64_t> minor_count{0};
std::atomic<int64_t> last_end_unix{0};
std::atomic<int64_t> pause_total{0};
std::atomic<uint64_t> stack_bytes{0};

}  // namespace

size_t read_cycles(uint64_t after, std::span<CycleRecord> out) {
  for (;;) {
    const uint64_t newest = ended;
    if (after >= newest) return 0;
    const uint64_t first = std::max(after, newest - std::min<uint64_t>(newest, kCycleHistory)) + 1;
    const size_t count = std::min<uint64_t>(out.size(), newest - first + 1);
    for (size_t i = 0; i < count; ++i) out[i] = ring[(first + i) % kRingSize];
    std::atomic_thread_fence(std::memory_order_acquire);
    // Those that were overwritten meanwhile are dropped from the front, so that a slow reader still gets somewhere.
    const uint64_t now = ended;
    const uint64_t lost = now + 1 >= first + kRingSize ? now + 2 - first - kRingSize : 0;
    if (lost < count || count == 0) return std::shift_left(out.begin(), out.begin() + count, lost) - out.begin();
  }
}

bool wait_for_cycle(uint64_t after, int64_t timeout) {
  const base::Nanos time = base::now();
  return cycle_ended.wait([&] { return ended > after; }, time + std::min(timeout, base::kForever - time));
}

namespace gc {

void publish_cycle(const CycleRecord& cycle) {
  forced_count += cycle.trigger == Trigger::forced ? 1 : 0;
  minor_count += cycle.minor ? 1 : 0;
  last_end_unix = base::unix_time();
  pause_total += cycle.start_pause + cycle.end_pause;
  if (!cycle.minor) stack_bytes = cycle.stack_bytes;
  ring[cycle.number % kRingSize] = cycle;
  ended = cycle.number;
  cycle_ended.notify_all();
}

uint64_t cycles_ended() { return ended; }

void add_cycle_totals(MemStats& stats) {
  stats.num_gc = ended;
  stats.num_forced_gc = forced_count;
  stats.num_minor_gc = minor_count;
  stats.last_gc_unix = last_end_unix;
  stats.pause_total = pause_total;
  stats.stack_bytes = stack_bytes;
}

}  // namespace gc
}  // namespace tern
