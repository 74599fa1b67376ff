#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "history/store.h"
#include "tern/analysis/judge.h"
#include "tern/base/nanos.h"
#include "tern/support/machine.h"
#include "tern/v1/agent.pb.h"
#include "tern/v1/dashboard.pb.h"

namespace tern::dashboards {

// What the server knows of one target, across its restarts. The latest is in memory, where every entry has a position,
// counted from 1, so that a reader needs only a number to resume. The rest is in the store.
// Any thread may call any method.
class TargetHistory {
 public:
  static constexpr size_t kCycles = 1024;

  // Goes on from what the store has under `key`.
  TargetHistory(v1::TargetStatus status, Store& store, const std::string& key);

  // Where a watcher should start.
  v1::WatchRequest position() const;
  // These two are as in client::Observer.
  void connected(const v1::Process& process, bool restarted);
  void received(const v1::WatchResponse& batch);
  void surveyed(const v1::Process& process, v1::Survival survival);
  // Once the run's end is explained, that stays the problem.
  void failed(const std::string& problem, v1::Link link);
  void ended(v1::Postmortem report);
  // Instead of connecting.
  void load(const v1::History& recording, bool restarted = false);

  void rename(const std::string& name);
  void set_command_digest(const std::string& digest);
  void save();

  std::string name() const;
  v1::TargetStatus status() const;
  // Without a diagnosis.
  v1::Health health() const;
  // The judge's verdict on the latest run. It is worked out again only when something has changed.
  v1::Diagnosis diagnose(analysis::Circumstances circumstances);
  // Opens the program's files, if a finding has wanted a site's name. That can take seconds, which diagnose() must not.
  void prepare_site_names();
  // The whole of that run, thinned.
  v1::History run() const;
  // Of the last run that is known to have ended.
  std::optional<v1::Postmortem> postmortem() const;

  struct LastRun {
    v1::Process process;
    base::Nanos seen_unix_ns;
    std::string command_digest;
    bool has_ended;
  };
  LastRun last_run() const;

  v1::Point point_at(base::Nanos time) const { return store_.point_at(id_, time); }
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
  void extend_run(const v1::WatchResponse& batch);
  void set_ending();

  Store& store_;
  int64_t id_ = 0;
  base::Nanos stored_until_ = 0;  // By an earlier server. The agent's backlog overlaps that.

  mutable std::mutex mutex_;
  v1::TargetStatus status_;
  base::Nanos last_heard_ = support::now();
  uint64_t newest_ = 0;
  uint64_t newest_dropped_ = 0;
  bool is_saved_ = true;
  Log<v1::Cycle> cycles_{kCycles};
  Log<v1::Point> points_{64};
  Log<v1::Mark> marks_{64};

  std::string command_digest_;
  std::optional<v1::Postmortem> postmortem_;

  struct Verdict {
    analysis::Circumstances circumstances;
    v1::Diagnosis diagnosis;
  };
  std::optional<Verdict> verdict_;

  // Of the present run.
  v1::History run_;
  analysis::SiteNamer name_site_;
  bool wants_site_names_ = false;
  bool is_behind_ = false;
  uint64_t charted_until_ = 0;  // By an earlier server. The samples up to this one come again, for the judge alone.
  uint64_t last_cycle_ = 0;
  size_t run_cycles_ = 0;
  std::deque<v1::Sample> samples_;
  // A sample waits here for the cycles that it counts, and their pauses for it.
  std::deque<v1::Sample> waiting_samples_;
  std::deque<Pause> waiting_pauses_;
};

}  // namespace tern::dashboards
