#pragma once

#include <cstdint>
#include <vector>

#include "sampler.h"
#include "tern/base/internal/os.h"
#include "tern/gc/stats.h"
#include "tern/v1/agent.pb.h"

namespace tern::agent {

// One watcher's place in the history. It holds two numbers and no queue, so a watcher that stalls costs no memory and
// delays nobody: it finds later that cycles were overwritten, and is told which.
class WatchCursor {
 public:
  WatchCursor(const Sampler& sampler, const v1::WatchRequest& request);

  // Replaces `batch` with what the watcher lacks, or the oldest part of that. False if it lacks nothing.
  bool next(v1::WatchResponse& batch);

  // Whether the last batch was full, so that more may be ready.
  bool behind() const { return behind_; }

  void wait_for_cycle(base::Nanos timeout) const { tern::wait_for_cycle(cycle_, timeout); }

 private:
  static constexpr size_t kBatch = 256;  // About 50 KiB at most.

  void skip_older_than(base::Nanos uptime);

  const Sampler& sampler_;
  std::vector<CycleRecord> records_{kBatch};
  uint64_t cycle_ = 0;
  uint64_t sample_ = 0;
  bool introduced_ = false;
  bool expects_every_cycle_;
  bool behind_ = false;
};

}  // namespace tern::agent
