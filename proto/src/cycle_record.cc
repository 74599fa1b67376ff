#include "tern/proto/cycle_record.h"

namespace tern::proto {

// The schema lists the triggers in the runtime's order, after its zero.
static_assert(static_cast<int>(Trigger::heap) + 1 == v1::TRIGGER_HEAP);
static_assert(static_cast<int>(Trigger::forced) + 1 == v1::TRIGGER_FORCED);
static_assert(static_cast<int>(Trigger::out_of_memory) + 1 == v1::Trigger_MAX);

v1::Cycle to_message(const CycleRecord& record) {
  v1::Cycle cycle;
  cycle.set_trigger(static_cast<v1::Trigger>(static_cast<int>(record.trigger) + 1));
  cycle.set_number(record.number);
  cycle.set_minor(record.minor);
  cycle.set_start_ns(record.start);
  cycle.set_start_unix_ns(record.start_unix);
  cycle.set_gc_cpu_fraction(record.gc_cpu_fraction);
  cycle.set_start_pause_ns(record.start_pause);
  cycle.set_mark_ns(record.mark_time);
  cycle.set_end_pause_ns(record.end_pause);
  cycle.set_start_pause_cpu_ns(record.start_pause_cpu);
  cycle.set_assist_cpu_ns(record.assist_cpu);
  cycle.set_background_cpu_ns(record.background_cpu);
  cycle.set_idle_cpu_ns(record.idle_cpu);
  cycle.set_end_pause_cpu_ns(record.end_pause_cpu);
  cycle.set_heap_start_bytes(record.heap_start);
  cycle.set_heap_end_bytes(record.heap_end);
  cycle.set_heap_marked_bytes(record.heap_marked);
  cycle.set_heap_goal_bytes(record.heap_goal);
  cycle.set_stack_bytes(record.stack_bytes);
  cycle.set_global_bytes(record.global_bytes);
  cycle.set_procs(record.procs);
  cycle.set_heap_scanned_bytes(record.heap_scanned);
  cycle.set_heap_dying_bytes(record.heap_dying);
  return cycle;
}

CycleRecord to_record(const v1::Cycle& cycle) {
  CycleRecord record;
  if (cycle.trigger() > v1::TRIGGER_UNSPECIFIED && cycle.trigger() <= v1::Trigger_MAX) {
    record.trigger = static_cast<Trigger>(cycle.trigger() - 1);
  }
  record.number = cycle.number();
  record.minor = cycle.minor();
  record.start = cycle.start_ns();
  record.start_unix = cycle.start_unix_ns();
  record.gc_cpu_fraction = cycle.gc_cpu_fraction();
  record.start_pause = cycle.start_pause_ns();
  record.mark_time = cycle.mark_ns();
  record.end_pause = cycle.end_pause_ns();
  record.start_pause_cpu = cycle.start_pause_cpu_ns();
  record.assist_cpu = cycle.assist_cpu_ns();
  record.background_cpu = cycle.background_cpu_ns();
  record.idle_cpu = cycle.idle_cpu_ns();
  record.end_pause_cpu = cycle.end_pause_cpu_ns();
  record.heap_start = cycle.heap_start_bytes();
  record.heap_end = cycle.heap_end_bytes();
  record.heap_marked = cycle.heap_marked_bytes();
  record.heap_goal = cycle.heap_goal_bytes();
  record.stack_bytes = cycle.stack_bytes();
  record.global_bytes = cycle.global_bytes();
  record.procs = cycle.procs();
  record.heap_scanned = cycle.heap_scanned_bytes();
  record.heap_dying = cycle.heap_dying_bytes();
  return record;
}

}  // namespace tern::proto
