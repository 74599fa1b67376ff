// The flight recorder: copies the agent's history to a file that outlives the process.
#pragma once

#include <memory>
#include <string>

#include "sampler.h"
#include "tern/proto/recording.h"
#include "tern/support/address.h"
#include "watch_cursor.h"

namespace tern::agent {

// For the agent's thread, on which SIGXFSZ is blocked.
class Recorder {
 public:
  // Null if TERN_RECORD is off, if another agent of this process is recording, or after a failure, which goes to
  // stderr.
  static std::unique_ptr<Recorder> start(const support::Address& address, const Sampler& sampler);

  Recorder(const std::string& path, const Sampler& sampler);
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  // Writes what is new. Call it after each sample, and at next_due().
  void record();
  // Before the next sample only while the container is about to run out of memory.
  base::Nanos next_due() const { return next_due_; }

 private:
  void append(proto::Track track, const v1::History& part);
  void take_census_if_due(const v1::Sample& now);
  void follow_container(const v1::Sample& now);

  const Sampler& sampler_;
  WatchCursor cursor_;
  proto::RecordingWriter writer_;
  bool has_warned_ = false;
  base::Nanos next_due_ = base::kForever;
  base::Nanos urgent_until_ = 0;

  // As of the last census.
  base::Nanos census_time_ = 0;
  base::Nanos census_cost_ = 0;
  uint64_t census_resident_ = 0;

  // As of the last sample, without the page cache.
  base::Nanos charge_time_ = 0;
  uint64_t charge_ = 0;
};

}  // namespace tern::agent
