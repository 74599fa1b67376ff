// Follows the heap's samples for as long as the agent runs, and sets how finely they are taken.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>

#include "accounting/survival.h"

namespace tern::agent {

// With the default rate, small sites are sampled down to this distance: a leak of 10 KB/s then leaves 19 samples a
// minute. Any finer, and the pages of the sampled blocks would outweigh half of such a leak.
inline constexpr size_t kFinestSampleRate = size_t{32} << 10;

// The distance to go on with, after `walks` in `interval` at the `current` one.
size_t next_fine_rate(size_t current, uint64_t walks, base::Nanos interval);

// Any thread may call any method.
class SiteTracker {
 public:
  // Stacks with `own_frame`, an address in the outermost call of the agent's thread, are left out.
  explicit SiteTracker(uintptr_t own_frame);
  ~SiteTracker();
  SiteTracker(const SiteTracker&) = delete;
  SiteTracker& operator=(const SiteTracker&) = delete;

  // Call it about once a second.
  void tick();
  v1::Survival report() const;
  // What all this adds to malloc's memory.
  size_t kept_bytes() const;

 private:
  HeapReading read() const;

  const uintptr_t own_frame_;
  mutable std::mutex mutex_;
  SurvivalLog log_;
  size_t fine_rate_ = kFinestSampleRate;
  uint64_t walks_ = heap::sampling_walks();
  base::Nanos ticked_ = base::now();
  base::Nanos next_reading_ = 0;
};

}  // namespace tern::agent
