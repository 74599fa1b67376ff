#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

#include "tern/base/os.h"
#include "tern/gc/stats.h"
#include "tern/v1/dashboard.pb.h"
#include "watcher.h"

namespace tern::dashboards {

// What the server knows of one target, across its restarts. Every entry has a position, counted from 1, so that a
// reader needs only a number to resume. Any thread may call any method.
class History : public Observer {
 public:
  explicit History(const std::string& name, const std::string& path_name = "");

  void connected(const v1::Process& process, bool restarted) override;
  void received(const v1::WatchResponse& batch) override;
  void failed(const Failure& failure) override;

  v1::TargetStatus status() const;

  // Adds the entries after `position` to `feed`, and returns the new position. If some of them are no longer kept, or
  // `position` is 0, it adds all that are kept and sets `reset`.
  uint64_t read(uint64_t position, v1::Feed& feed) const;

 private:
  template <class Message>
  struct Log {
    size_t capacity;
    std::deque<std::pair<uint64_t, Message>> entries{};
  };

  template <class Message>
  void append(Log<Message>& log, const Message& message);

  mutable std::mutex mutex_;
  v1::TargetStatus status_;
  base::Nanos last_heard_ = base::now();
  uint64_t newest_ = 0;
  uint64_t newest_dropped_ = 0;
  Log<v1::Cycle> cycles_{kCycleHistory};
  Log<v1::Sample> samples_{3600};
  Log<v1::Mark> marks_{256};
};

}  // namespace tern::dashboards
