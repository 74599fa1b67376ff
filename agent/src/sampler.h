#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>

#include "tern/v1/runtime.pb.h"

namespace tern::agent {

// This run of the program, and its last hour of samples. Any thread may call any method.
class Sampler {
 public:
  Sampler();

  const v1::Process& process() const { return process_; }

  void take_sample();

  // Appends up to `limit` of the oldest kept samples whose number is above `after`.
  void read(uint64_t after, size_t limit, google::protobuf::RepeatedPtrField<v1::Sample>& out) const;

 private:
  static constexpr size_t kHistory = 3600;

  const v1::Process process_;
  mutable std::mutex mutex_;
  std::deque<v1::Sample> samples_;
};

}  // namespace tern::agent
