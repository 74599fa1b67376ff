#include "watcher.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace tern::dashboards {
namespace {

using std::chrono::milliseconds;

// The longest is short, so that a service is picked up soon however long it was away.
constexpr milliseconds kShortestRetry{50};
constexpr milliseconds kLongestRetry{800};

void rest(milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

}  // namespace

void watch(const Client& client, Observer& observer, const std::stop_token& stop) {
  v1::WatchRequest position;
  milliseconds retry = kShortestRetry;
  const auto receive = [&](const v1::WatchResponse& batch) {
    if (batch.has_process()) {
      const bool same_run = position.instance() == batch.process().instance();
      observer.connected(batch.process(), !same_run && !position.instance().empty());
      if (!same_run) position.Clear();
      position.set_instance(batch.process().instance());
      retry = kShortestRetry;
    }
    if (!batch.cycles().empty()) position.set_after_cycle(batch.cycles().rbegin()->number());
    if (!batch.samples().empty()) position.set_after_sample(batch.samples().rbegin()->number());
    observer.received(batch);
  };

  while (!stop.stop_requested()) {
    const Failure failure = client.watch(position, stop, receive);
    if (stop.stop_requested()) return;
    observer.failed(failure);
    if (failure.kind == Failure::Kind::exited) return;
    rest(retry, stop);
    retry = std::min(2 * retry, kLongestRetry);
  }
}

}  // namespace tern::dashboards
