#include "history/points.h"

#include <algorithm>

#include "tern/base/nanos.h"

namespace tern::dashboards {
namespace {

using v1::Point;
using v1::Sample;

constexpr int kPauseBuckets = 10;

// With GOGC=off or no limit, the runtime reports a size that nothing reaches.
uint64_t or_none(uint64_t bytes) { return bytes < uint64_t{1} << 50 ? bytes : 0; }

void count_pauses(Point& point, int bucket, uint32_t count) {
  while (point.pauses_size() <= bucket) point.add_pauses(0);
  point.set_pauses(bucket, point.pauses(bucket) + count);
}

}  // namespace

Point to_point(const Sample* before, const Sample& now) {
  Point point;
  point.set_unix_ns(now.unix_ns());
  point.set_heap_bytes(now.heap_alloc_bytes());
  point.set_live_bytes(now.heap_live_bytes());
  point.set_goal_bytes(or_none(now.next_gc_bytes()));
  point.set_resident_bytes(now.resident_bytes());
  point.set_limit_bytes(or_none(now.memory_limit_bytes()));
  point.set_container_limit_bytes(now.container().limit_bytes());
  point.set_goroutines(now.goroutines());
  point.set_runnable_goroutines(now.runnable_goroutines());
  if (now.has_ledger()) *point.mutable_ledger() = now.ledger();
  if (before == nullptr || now.uptime_ns() <= before->uptime_ns()) return point;

  point.set_span_ns(now.uptime_ns() - before->uptime_ns());
  const auto per_second = [&](auto total) {
    const double grown = static_cast<double>((now.*total)()) - static_cast<double>((before->*total)());
    return static_cast<float>(std::max(grown, 0.0) * base::kSecond / static_cast<double>(point.span_ns()));
  };
  const auto share = [&](auto total) {
    return per_second(total) / base::kSecond / static_cast<float>(std::max(now.procs(), 1));
  };
  point.set_assist_cpu(share(&Sample::gc_assist_cpu_total_ns));
  point.set_background_cpu(std::max(share(&Sample::gc_cpu_total_ns) - point.assist_cpu(), 0.0F));
  point.set_idle_cpu(share(&Sample::gc_idle_cpu_total_ns));
  point.set_peak_gc_cpu(point.assist_cpu() + point.background_cpu() + point.idle_cpu());
  point.set_allocated_bytes(per_second(&Sample::total_alloc_bytes));
  point.set_cycles(per_second(&Sample::num_gc));
  return point;
}

void add_pause(Point& point, int64_t pause) {
  point.set_pause_ns(std::max(point.pause_ns(), pause));
  int bucket = 0;
  for (int64_t bound = base::kMicrosecond; pause >= bound && bucket + 1 < kPauseBuckets; bound *= 4) ++bucket;
  count_pauses(point, bucket, 1);
}

void merge(Point& sum, const Point& more) {
  if (more.has_ledger() && more.resident_bytes() >= sum.resident_bytes()) *sum.mutable_ledger() = more.ledger();
  const auto greatest = [&](auto get, auto set) { (sum.*set)(std::max((sum.*get)(), (more.*get)())); };
  greatest(&Point::unix_ns, &Point::set_unix_ns);
  greatest(&Point::heap_bytes, &Point::set_heap_bytes);
  greatest(&Point::live_bytes, &Point::set_live_bytes);
  greatest(&Point::goal_bytes, &Point::set_goal_bytes);
  greatest(&Point::resident_bytes, &Point::set_resident_bytes);
  greatest(&Point::limit_bytes, &Point::set_limit_bytes);
  greatest(&Point::container_limit_bytes, &Point::set_container_limit_bytes);
  greatest(&Point::goroutines, &Point::set_goroutines);
  greatest(&Point::runnable_goroutines, &Point::set_runnable_goroutines);
  greatest(&Point::pause_ns, &Point::set_pause_ns);
  greatest(&Point::peak_gc_cpu, &Point::set_peak_gc_cpu);
  for (int i = 0; i < more.pauses_size(); ++i) count_pauses(sum, i, more.pauses(i));
  if (more.span_ns() <= 0) return;

  sum.set_span_ns(sum.span_ns() + more.span_ns());
  const float weight = static_cast<float>(more.span_ns()) / static_cast<float>(sum.span_ns());
  const auto mean = [&](auto get, auto set) { (sum.*set)((sum.*get)() * (1 - weight) + (more.*get)() * weight); };
  mean(&Point::assist_cpu, &Point::set_assist_cpu);
  mean(&Point::background_cpu, &Point::set_background_cpu);
  mean(&Point::idle_cpu, &Point::set_idle_cpu);
  mean(&Point::allocated_bytes, &Point::set_allocated_bytes);
  mean(&Point::cycles, &Point::set_cycles);
}

}  // namespace tern::dashboards
