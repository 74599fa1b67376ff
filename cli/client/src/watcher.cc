#include "tern/client/watcher.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "tern/support/error.h"

namespace tern::client {
namespace {

using std::chrono::milliseconds;

// The longest is short, so that a service is picked up soon however long it was away.
constexpr milliseconds kShortestRetry{50};
constexpr milliseconds kLongestRetry{800};

}  // namespace

void rest(milliseconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

bool Patience::judge(const Failure& failure) const {
  const bool may_return = failure.kind == Failure::Kind::unreachable;
  if (!ever_connected_ && may_return && std::chrono::steady_clock::now() < give_up_) return false;
  if (!ever_connected_ || failure.kind == Failure::Kind::refused) throw support::Error(failure.message);
  return true;
}

void watch(const Client& client, Observer& observer, const std::stop_token& stop, std::chrono::nanoseconds max_age) {
  v1::WatchRequest position;
  position.set_max_age_ns(max_age.count());
  watch(client, observer, stop, position);
}

void watch(const Client& client, Observer& observer, const std::stop_token& stop, v1::WatchRequest position) {
  milliseconds retry = kShortestRetry;
  const auto receive = [&](const v1::WatchResponse& batch) {
    if (batch.has_process()) {
      const bool same_run = position.instance() == batch.process().instance();
      observer.connected(batch.process(), !same_run && !position.instance().empty());
      if (!same_run) position.Clear();
      position.set_instance(batch.process().instance());
      retry = kShortestRetry;
    }
    position.set_after_cycle(batch.cycles().empty() ? batch.after_cycle() : batch.cycles().rbegin()->number());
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

}  // namespace tern::client
