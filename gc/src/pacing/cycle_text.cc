// A cycle in words. It reads no state of the runtime, so the command prints the same lines.
#include <cinttypes>
#include <cstdio>

#include "pacing/gctrace.h"
#include "tern/base/nanos.h"

namespace tern {
namespace {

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

}  // namespace

gc::TraceLine::TraceLine(const CycleRecord& c) {
  snprintf(text, sizeof text,
           "gc %" PRIu64 " @%" PRId64 ".%03" PRId64 "s %d%%: %s+%s+%s ms clock, %s+%s/%s/%s+%s ms cpu, %" PRIu64
           "->%" PRIu64 "->%" PRIu64 " MB, %" PRIu64 " MB goal, %" PRIu64 " MB stacks, %" PRIu64 " MB globals, %d P%s",
           c.number, c.start / base::kSecond, c.start / base::kMillisecond % 1000,
           static_cast<int>(c.gc_cpu_fraction * 100), Millis(c.start_pause).text, Millis(c.mark_time).text,
           Millis(c.end_pause).text, Millis(c.start_pause_cpu).text, Millis(c.assist_cpu).text,
           Millis(c.background_cpu).text, Millis(c.idle_cpu).text, Millis(c.end_pause_cpu).text, c.heap_start >> 20,
           c.heap_end >> 20, c.heap_marked >> 20, c.heap_goal >> 20, c.stack_bytes >> 20, c.global_bytes >> 20, c.procs,
           c.trigger == Trigger::forced ? " (forced)" : "");
}

const char* trigger_name(Trigger trigger) {
  constexpr const char* kNames[] = {"heap",     "memory limit", "malloc growth", "follow-up",
                                    "periodic", "forced",       "out of memory"};
  return kNames[static_cast<size_t>(trigger)];
}

std::string gctrace_line(const CycleRecord& cycle) { return gc::TraceLine(cycle).text; }

}  // namespace tern
