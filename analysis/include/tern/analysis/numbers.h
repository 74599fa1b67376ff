// A file or a remote agent may send any number, so analyses reckon in doubles, which do not overflow.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tern/base/nanos.h"
#include "tern/v1/runtime.pb.h"

namespace tern::analysis {

inline constexpr double kMebibyte = 1 << 20;
inline constexpr auto kSecond = static_cast<double>(base::kSecond);

template <typename Integer>
constexpr double real(Integer value) {
  return static_cast<double>(value);
}

// Sums of many of these fit, and no real size or length of time is larger.
inline int64_t whole(double value) {
  constexpr double kLargest = real(int64_t{1} << 56);
  return std::isnan(value) ? 0 : static_cast<int64_t>(std::clamp(value, -kLargest, kLargest));
}

inline double share(double part, double all) { return all > 0 ? part / all : 0; }

inline double quantile(std::vector<double> values, double below) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return values[static_cast<size_t>(below * real(values.size() - 1))];
}

inline bool have_same_settings(const v1::Sample& a, const v1::Sample& b) {
  return a.gc_percent() == b.gc_percent() && a.memory_limit_bytes() == b.memory_limit_bytes();
}

// What counts against the memory limit beside the managed heap's pages: malloc, stacks and tables.
inline double outside_heap(const v1::Sample& sample) {
  return std::max(real(sample.limit_used_bytes()) - real(sample.heap_inuse_bytes()) - real(sample.heap_idle_bytes()),
                  0.0);
}

// What the kernel cannot take back when the cgroup is full.
inline double firm_charge(const v1::Sample& sample) {
  return std::max(real(sample.container().charge_bytes()) - real(sample.container().cache_bytes()), 0.0);
}

// The longest that one thread stood still.
inline int64_t pause_of(const v1::Cycle& cycle) { return std::max(cycle.start_pause_ns(), cycle.end_pause_ns()); }

// Resident, and not backed by a file.
inline double own_memory(const v1::Sample& sample) {
  return real(sample.resident_bytes()) - real(sample.ledger().file_bytes());
}

// What a cycle found reachable, without the objects that were born while it ran.
inline double survivors(const v1::Cycle& cycle) {
  const double born = std::max(real(cycle.heap_end_bytes()) - real(cycle.heap_start_bytes()), 0.0);
  return std::max(real(cycle.heap_marked_bytes()) - born, 0.0);
}

}  // namespace tern::analysis
