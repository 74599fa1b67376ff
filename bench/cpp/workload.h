// What every C++ workload uses: registration, timing, results, and the random numbers that its twins also draw.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

namespace bench {

using Arguments = std::span<const int64_t>;

struct Workload {
  std::string_view name;
  std::string_view parameters;  // Their names, with a space between them.
  uint64_t (*body)(Arguments);  // Returns the checksum.
};

// A static one adds its workloads to the program.
struct Register {
  Register(std::initializer_list<Workload> workloads);
};

// Runs the workload that the command line names, inside `host`, and prints its results. Returns the exit status.
int dispatch(int argc, char** argv, void (*host)(const std::function<void()>&));

// Prints a result for the harness. Times are in seconds and sizes in bytes.
void report(const char* name, double value);

// Prints which file supplies operator new, so that the harness can tell whether the intended allocator answered.
void report_allocator();

double now();
double cpu_time();
double resident_bytes();
double percentile(std::vector<double> samples, double fraction);

// Only the time during which one of these lives is measured.
class Timed {
 public:
  Timed();
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;
  ~Timed();
};

// Tells the harness which gctrace lines to count: those printed while this lives.
class TracedCycles {
 public:
  TracedCycles();
  TracedCycles(const TracedCycles&) = delete;
  TracedCycles& operator=(const TracedCycles&) = delete;
  ~TracedCycles();
};

// SplitMix64's output function: a bijection, so distinct inputs make distinct keys.
constexpr uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

class Random {
 public:
  uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15); }
  int64_t below(int64_t limit) { return static_cast<int64_t>((next() >> 32) * limit >> 32); }

 private:
  uint64_t state_ = 0;
};

}  // namespace bench
