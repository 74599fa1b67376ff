#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "history/store.h"
#include "history/trend.h"
#include "tern/base/nanos.h"
#include "tern/client/watcher.h"
#include "tern/support/machine.h"
#include "tern/v1/dashboard.pb.h"

namespace tern::dashboards {

// What the server knows of one target, across its restarts. The latest is in memory, where every entry has a position,
// counted from 1, so that a reader needs only a number to resume. The rest is in the store.
// Any thread may call any method.
class TargetHistory : public client::Observer {
 public:
  static constexpr size_t kCycles = 1024;

  // Goes on from what the store has under `key`.
  TargetHistory(v1::TargetStatus status, Store& store, const std::string& key);

  // Where a watcher should start.
  v1::WatchRequest position() const;
  void connected(const v1::Process& process, bool restarted) override;
  void received(const v1::WatchResponse& batch) override;
  void failed(const client::Failure& failure) override;
  // Instead of the three above.
  void load(const v1::History& recording);

  void save();

  v1::TargetStatus status() const;
  // Without a diagnosis.
  v1::Health health() const;
  // The last minute or so of the present run.
  v1::History recent() const;
  v1::Series series(base::Nanos from, base::Nanos to) const { return store_.read(id_, from, to); }

  // Adds the entries after `position` to `feed`, and returns the new position. If some of them are no longer kept, or
  // `position` is 0, it adds all that are kept and sets `reset`.
  uint64_t read(uint64_t position, v1::Feed& feed) const;

 private:
  template <class Message>
  struct Log {
    size_t capacity;
    std::deque<std::pair<uint64_t, Message>> entries{};
  };
  struct Pause {
    uint64_t cycle;
    int64_t length;
  };

  template <class Message>
  void append(Log<Message>& log, const Message& message);
  void add_mark(const v1::Mark& mark);
  void mark_new_settings(const v1::Sample& before, const v1::Sample& now);
  void add_points(bool caught_up);

  Store& store_;
  int64_t id_ = 0;
  base::Nanos stored_until_ = 0;  // By an earlier server. The agent's backlog overlaps that.

  mutable std::mutex mutex_;
  v1::TargetStatus status_;
  base::Nanos last_heard_ = support::now();
  uint64_t newest_ = 0;
  uint64_t newest_dropped_ = 0;
  uint64_t newest_saved_ = 0;
  Log<v1::Cycle> cycles_{kCycles};
  Log<v1::Point> points_{64};
  Log<v1::Mark> marks_{64};

  // Of the present run.
  uint64_t last_cycle_ = 0;
  size_t run_cycles_ = 0;
  std::deque<v1::Sample> samples_;
  Trend live_{256 << 10};  // Once there has been a cycle.
  Trend malloc_{1 << 20};
  Trend goroutines_{20};
  // A sample waits here for the cycles that it counts, and their pauses for it.
  std::deque<v1::Sample> waiting_samples_;
  std::deque<Pause> waiting_pauses_;
};

}  // namespace tern::dashboards
