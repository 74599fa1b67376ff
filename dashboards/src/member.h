#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "history/target_history.h"
#include "tern/analysis/heap_graph.h"
#include "tern/client/client.h"

namespace tern::dashboards {

// One target of `tern serve`: a service, which a thread follows, or a file. Any thread may call any method.
class Member {
 public:
  using Snapshot = std::shared_ptr<const v1::HeapAnalysis>;

  // Each throws support::Error.
  Member(const client::Target& target, const std::string& path_name, Store& store, const std::string& key);
  Member(const std::string& file, const std::string& path_name);
  ~Member();

  const std::string& name() const { return name_; }
  const std::string& path_name() const { return path_name_; }
  bool is_file() const { return !client_; }
  // Throws support::Error for a file.
  const client::Client& client() const;
  TargetHistory& history() { return history_; }

  // With the doctor's diagnosis, which covers the snapshots too.
  v1::Health health();
  // All that the agent or the recording has. Throws support::Error.
  std::shared_ptr<const v1::History> whole_run(const std::stop_token& stop);

  static int64_t id_of(const v1::HeapAnalysis& snapshot) { return snapshot.heap().unix_ns() / base::kMillisecond; }
  // One at a time, since each forks the service. Throws support::Error.
  void take_snapshot(const std::stop_token& stop);
  // Of the present run, the oldest first.
  std::vector<Snapshot> snapshots();

 private:
  // Also tells the terminal of each new problem.
  class ReportingHistory final : public TargetHistory {
   public:
    using TargetHistory::TargetHistory;
    void failed(const client::Failure& failure) override;
  };

  void keep(v1::HeapAnalysis analysis);
  void forget_other_runs(const std::string& instance);

  const std::string name_;
  const std::string path_name_;
  const std::unique_ptr<const client::Client> client_;
  const std::unique_ptr<Store> own_store_;  // A file's history is not for keeping.
  ReportingHistory history_;

  std::mutex snapshot_turn_;
  std::mutex mutex_;
  std::string instance_;
  std::vector<Snapshot> snapshots_;
  std::vector<v1::Finding> heap_findings_;
  std::optional<v1::Diagnosis> diagnosis_;
  int64_t diagnosed_at_ = 0;
  std::shared_ptr<const v1::History> run_;
  base::Nanos run_expires_ = 0;

  std::jthread follower_;
};

}  // namespace tern::dashboards
