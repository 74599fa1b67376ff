// Follows one target across broken connections and restarts.
#pragma once

#include <chrono>
#include <stop_token>

#include "tern/client/client.h"

namespace tern::client {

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
// If `max_age` is above zero, what is older at the start is left out.
void watch(const Client& client, Observer& observer, const std::stop_token& stop,
           std::chrono::nanoseconds max_age = {});

// Likewise, going on from `position`.
void watch(const Client& client, Observer& observer, const std::stop_token& stop, v1::WatchRequest position);

// Sleeps, unless `stop` is requested.
void rest(std::chrono::milliseconds time, const std::stop_token& stop);

// For a verb that must reach its target at the start, and afterwards waits for it to come back.
class Patience {
 public:
  void connected() { ever_connected_ = true; }
  // Throws support::Error if the verb should give up. Returns whether the failure is worth showing.
  bool judge(const Failure& failure) const;

 private:
  // Long enough for `service & tern gctrace $!`, and short enough to report a mistyped target.
  const std::chrono::steady_clock::time_point give_up_ = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  bool ever_connected_ = false;
};

}  // namespace tern::client
