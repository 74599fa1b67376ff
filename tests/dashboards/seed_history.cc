// seed_history FILE NAME: gives the target NAME a day of history that ends a minute ago. One second of it, twenty hours
// ago, has a pause of 250 ms.
#include <cmath>
#include <vector>

#include "history/points.h"
#include "history/store.h"
#include "tern/support/machine.h"

int main(int argc, char** argv) {
  using namespace tern;
  if (argc != 3) return 2;
  constexpr int kHour = 3600;
  const base::Nanos now = support::unix_time();
  dashboards::Store store(argv[1]);
  const int64_t id = store.open(argv[2]).id;
  std::vector<v1::Point> points;
  for (int age = 24 * kHour; age >= 60; --age) {
    const double load = 1.3 + std::sin(age / 9000.0);
    const auto live = static_cast<uint64_t>(load * 6e6);
    v1::Point& point = points.emplace_back();
    point.set_unix_ns(now - age * base::kSecond);
    point.set_span_ns(base::kSecond);
    point.set_live_bytes(live);
    point.set_heap_bytes(live + live * (age % 7) / 7);
    point.set_goal_bytes(2 * live);
    point.set_resident_bytes(2 * live + 20'000'000);
    point.set_background_cpu(static_cast<float>(load / 100));
    point.set_peak_gc_cpu(point.background_cpu());
    point.set_allocated_bytes(static_cast<float>(live));
    point.set_cycles(1);
    dashboards::add_pause(point, age == 20 * kHour ? 250 * base::kMillisecond : 900 * (age % 30));
    if (age % 60 != 0) continue;
    store.add(id, points);
    points.clear();
  }
  store.drop_expired(now);
}
