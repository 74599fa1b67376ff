// Follows one target across broken connections and restarts.
#pragma once

#include <stop_token>

#include "client.h"

namespace tern::dashboards {

class Observer {
 public:
  virtual ~Observer() = default;

  // `restarted` if this is another run than the last connection's.
  virtual void connected(const v1::Process& process, bool restarted) = 0;
  // Each cycle comes exactly once, in a batch or in its gap.
  virtual void received(const v1::WatchResponse& batch) = 0;
  // After each broken stream and each failed attempt.
  virtual void failed(const Failure& failure) = 0;
};

// Runs on the calling thread until `stop` is requested, or the target is a process that has exited.
void watch(const Client& client, Observer& observer, const std::stop_token& stop);

}  // namespace tern::dashboards
