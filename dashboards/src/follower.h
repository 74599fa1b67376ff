#pragma once

#include <atomic>
#include <memory>
#include <stop_token>
#include <thread>

#include "history/target_history.h"
#include "inquest.h"
#include "tern/client/client.h"
#include "tern/client/watcher.h"

namespace tern::dashboards {

// Keeps a TargetHistory up to date from one target, on threads of its own, and finds out why each run ended.
// It tells the terminal of each new problem.
class Follower final : client::Observer {
 public:
  // `may_return` if the history is of more than this one pid.
  Follower(std::shared_ptr<const client::Client> client, TargetHistory& history, bool may_return);

  // Whether the target is a pid, and all has been said about its end.
  bool has_finished() const { return has_finished_; }

 private:
  void follow(const std::stop_token& stop);
  void survey(const std::stop_token& stop);

  void connected(const v1::Process& process, bool restarted) override;
  void received(const v1::WatchResponse& batch) override;
  void failed(const client::Failure& failure) override;

  void take_over_recording();
  void note_command();
  // `is_gone` if the process is known to be.
  void explain_ending(bool is_gone);

  const std::shared_ptr<const client::Client> client_;
  TargetHistory& history_;
  const bool may_return_;
  std::atomic<bool> has_finished_ = false;

  // These are the follower thread's.
  Inquest inquest_;
  std::stop_token stop_;
  bool has_connected_ = false;
  bool said_goodbye_ = false;

  std::jthread follower_;
  std::jthread surveyor_;
};

}  // namespace tern::dashboards
