// What survives of each allocation site's memory, over hours and in bounded memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tern/base/internal/os.h"
#include "tern/heap/sampling.h"
#include "tern/v1/analysis.pb.h"

namespace tern::agent {

// The heap's live samples at one time.
struct HeapReading {
  base::Nanos time;
  std::vector<heap::LiveSample> samples;
  size_t padding = 0;
};

// Arithmetic on readings: it has no clock or heap of its own. Times are those of base::now().
class SurvivalLog {
 public:
  static constexpr size_t kMaxTimes = 48;
  static constexpr size_t kMaxStacksPerTime = 1024;

  // Says that small sites were sampled every `bytes` from the last such call until `time`.
  void note_rate(base::Nanos time, size_t bytes);
  void add(const HeapReading& reading);
  // The times, the sites and their files. `start` is the time whose uptime is zero.
  v1::Survival report(const HeapReading& now, base::Nanos start) const;

  size_t kept_bytes() const;

 private:
  struct Holding {
    const base::StackRecord* stack;
    float bytes;
    float variance;
  };
  struct Checkpoint {
    base::Nanos time;
    double exposure;  // As exposure_, at that time.
    base::Nanos exposed_until;
    size_t padding;
    double malloc_bytes;
    float threshold;  // Holdings below this were drawn by lot, or zero if all are kept.
    std::vector<Holding> holdings;
  };
  class Report;

  Checkpoint summarise(const HeapReading& reading) const;

  std::vector<Checkpoint> checkpoints_;
  double exposure_ = 0;  // The integral of time over the sampling distance.
  base::Nanos exposed_until_ = 0;
};

}  // namespace tern::agent
