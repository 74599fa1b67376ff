#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>

#include "accounting/bookkeeper.h"
#include "accounting/first_cycle.h"
#include "accounting/goroutine_census.h"
#include "accounting/site_tracker.h"
#include "tern/v1/runtime.pb.h"

namespace tern::agent {

// This run of the program, and its last hour of samples. Any thread may call any method.
class Sampler {
 public:
  // `own_frame` is as for SiteTracker.
  Sampler(bool preloaded, uintptr_t own_frame);

  const v1::Process& process() const { return process_; }

  // Without a number, and not kept.
  v1::Sample measure(bool fresh_ledger = false) const;
  void take_sample();

  v1::Survival survival() const;

  // The number of the last kept sample from before `uptime`, or zero.
  uint64_t last_before(int64_t uptime) const;

  // Appends up to `limit` of the oldest kept samples whose number is above `after`.
  void read(uint64_t after, size_t limit, google::protobuf::RepeatedPtrField<v1::Sample>& out) const;

 private:
  static constexpr size_t kHistory = 3600;

  int64_t kept_bytes() const;

  const v1::Process process_;
  SiteTracker sites_;
  GoroutineCensus goroutines_;
  FirstCycle first_cycle_;
  mutable Bookkeeper bookkeeper_;
  mutable std::mutex mutex_;
  std::deque<v1::Sample> samples_;
};

v1::Details measure_details();

}  // namespace tern::agent
