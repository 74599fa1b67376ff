#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "follower.h"
#include "history/target_history.h"
#include "tern/analysis/heap_graph.h"
#include "tern/client/client.h"

namespace tern::dashboards {

// One target of `tern serve`: a service, a recording, or snapshots of one program.
// Any thread may call any method, unless it says otherwise.
class Member {
 public:
  struct Name {
    std::string path;        // The NAME of /t/NAME/.
    bool is_chosen = false;  // By the user.
  };
  struct Snapshot {
    std::shared_ptr<const v1::HeapAnalysis> analysis;
    std::string file{};

    int64_t unix_ns() const { return analysis->heap().unix_ns(); }
    int64_t id() const { return unix_ns() / base::kMillisecond; }
    const std::string& instance() const { return analysis->heap().process().instance(); }
  };

  // Each throws support::Error. Without a target, it awaits the next run.
  Member(const std::optional<client::Target>& target, Name name, Store& store, const std::string& key);
  Member(const std::string& recording, Name name);
  Member(std::vector<Snapshot> files, Name name);
  ~Member();

  // The pid, the address or the file.
  std::string name() const { return history_.name(); }
  const std::string& path_name() const { return name_.path; }
  bool is_file() const { return own_store_ != nullptr; }
  // Throws support::Error for a file, or while there is no process.
  std::shared_ptr<const client::Client> client() const;
  TargetHistory& history() { return history_; }

  // These three are for the server's thread. A NAME=PID whose process is gone goes on with the service's next run.
  bool awaits_next_run() const { return name_.is_chosen && !is_file() && (!follower_ || follower_->has_finished()); }
  bool is_next_run(const client::LocalProcess& process) const;
  void follow(const client::Target& target);

  // With the judge's verdict, which covers the snapshots too.
  v1::Health health();
  // All that the agent or the recording has. Throws support::Error.
  std::shared_ptr<const v1::History> whole_run(const std::stop_token& stop);

  // One at a time, since each forks the service. Throws support::Error.
  void take_snapshot(const std::stop_token& stop);
  // The oldest first. Of a service, only those of its latest run.
  std::vector<Snapshot> snapshots() const;

 private:
  v1::Diagnosis diagnose(const v1::TargetStatus& status, std::span<const Snapshot> snapshots);

  const Name name_;
  const std::unique_ptr<Store> own_store_;  // A file's history is not for keeping.
  TargetHistory history_;

  std::mutex snapshot_turn_;
  mutable std::mutex mutex_;
  std::shared_ptr<const client::Client> client_;
  std::vector<Snapshot> snapshots_;
  std::string failed_snapshot_;  // Why, until the time below.
  base::Nanos failure_expires_ = 0;
  std::shared_ptr<const v1::History> run_;
  base::Nanos run_expires_ = 0;

  std::unique_ptr<Follower> follower_;
};

}  // namespace tern::dashboards
