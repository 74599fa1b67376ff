#include "history.h"

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstdio>

#include "tern/base/fatal.h"
#include "tern/base/lock.h"
#include "tern/base/settings.h"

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

// Milliseconds as Go prints them: truncated to two digits, and no finer than a microsecond.
struct Millis {
  explicit Millis(int64_t nanos) {
    const int64_t micros = nanos / 1000;
    if (micros == 0 || micros >= 10'000) {
      snprintf(text, sizeof text, "%" PRId64, micros / 1000);
    } else if (micros >= 1000) {
      snprintf(text, sizeof text, "%" PRId64 ".%" PRId64, micros / 1000, micros / 100 % 10);
    } else if (micros >= 100) {
      snprintf(text, sizeof text, "0.%" PRId64, micros / 10);
    } else {
      snprintf(text, sizeof text, "0.%03" PRId64, micros);
    }
  }

  char text[32];
};

struct TraceLine {
  explicit TraceLine(const CycleRecord& c) {
    snprintf(text, sizeof text,
             "gc %" PRIu64 " @%" PRId64 ".%03" PRId64 "s %d%%: %s+%s+%s ms clock, %s+%s/%s/%s+%s ms cpu, %" PRIu64
             "->%" PRIu64 "->%" PRIu64 " MB, %" PRIu64 " MB goal, %" PRIu64 " MB stacks, %" PRIu64
             " MB globals, %d P%s",
             c.number, c.start / base::kSecond, c.start / base::kMillisecond % 1000,
             static_cast<int>(c.gc_cpu_fraction * 100), Millis(c.start_pause).text, Millis(c.mark_time).text,
             Millis(c.end_pause).text, Millis(c.start_pause_cpu).text, Millis(c.assist_cpu).text,
             Millis(c.background_cpu).text, Millis(c.idle_cpu).text, Millis(c.end_pause_cpu).text, c.heap_start >> 20,
             c.heap_end >> 20, c.heap_marked >> 20, c.heap_goal >> 20, c.stack_bytes >> 20, c.global_bytes >> 20,
             c.procs, c.trigger == Trigger::forced ? " (forced)" : "");
  }

  char text[640];
};

void trace(const CycleRecord& cycle) {
  const int level = base::debug_settings().gctrace;
  if (level <= 0) return;
  if (cycle.trigger == Trigger::periodic) base::print("GC forced\n");
  base::print("%s\n", TraceLine(cycle).text);
  if (level > 1) base::print("cycle: %s, trigger %s\n", cycle.minor ? "minor" : "full", trigger_name(cycle.trigger));
}

}  // namespace

const char* trigger_name(Trigger trigger) {
  constexpr const char* kNames[] = {"heap",     "memory limit", "malloc growth", "follow-up",
                                    "periodic", "forced",       "out of memory"};
  return kNames[static_cast<size_t>(trigger)];
}

std::string gctrace_line(const CycleRecord& cycle) { return TraceLine(cycle).text; }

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
  trace(cycle);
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
