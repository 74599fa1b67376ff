// Finds the flight recording of a run that may have ended.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tern/client/target.h"
#include "tern/support/file.h"
#include "tern/v1/analysis.pb.h"

namespace tern::dashboards {

class Inquest {
 public:
  // Looks where the target's agent records by default.
  explicit Inquest(const client::Target& target);

  // Also holds on to the recording that this process is writing. TERN_RECORD may have put that anywhere, and the way
  // into a container's files goes with the process.
  void note_recorder(pid_t pid);

  struct Result {
    std::optional<v1::History> recording;  // Of a run that has ended.
    bool is_recording = false;             // Some process with that pid still is.
  };
  // `pid` is the process's own, in its namespace. Without an `instance`, it takes the latest such run of this boot.
  Result find(pid_t pid, const std::string& instance);

 private:
  std::vector<std::filesystem::path> candidates(pid_t pid) const;

  std::set<std::filesystem::path> directories_;
  support::Fd held_;
  // It is asked again and again while a target is down, and in a container every run has the same pid.
  std::string instance_;
  std::set<std::filesystem::path> ruled_out_;
};

}  // namespace tern::dashboards
