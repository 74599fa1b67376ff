#include "inquest.h"

#include <unistd.h>

#include <utility>
#include <vector>

#include "tern/proto/recording.h"
#include "tern/support/error.h"
#include "tern/support/machine.h"

namespace tern::dashboards {
namespace {

namespace fs = std::filesystem;

// As much as this user may list.
std::vector<fs::path> files_in(const fs::path& directory) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end; entry.increment(error)) {
    files.push_back(entry->path());
  }
  return files;
}

}  // namespace

Inquest::Inquest(const client::Target& target) : directories_{support::default_socket_directory(geteuid())} {
  if (const auto address = target.locate(); address && address->is_unix()) {
    directories_.insert(fs::path(address->path).parent_path());
  }
}

void Inquest::note_recorder(pid_t pid) {
  for (const fs::path& descriptor : files_in("/proc/" + std::to_string(pid) + "/fd")) {
    std::error_code ignored;
    const fs::path file = fs::read_symlink(descriptor, ignored);
    if (file.extension() == proto::kRecordingSuffix) directories_.insert(file.parent_path());
  }
}

Inquest::Result Inquest::find(pid_t pid, const std::string& instance) {
  if (std::exchange(instance_, instance) != instance) ruled_out_.clear();
  const std::string in_name = '-' + std::to_string(pid) + '-';
  Result result;
  for (const fs::path& directory : directories_) {
    for (const fs::path& file : files_in(directory)) {
      if (file.extension() != proto::kRecordingSuffix || file.filename().native().find(in_name) == std::string::npos ||
          ruled_out_.contains(file)) {
        continue;
      }
      try {
        if (proto::recording_state(file) == v1::History::RUNNING) {
          result.is_recording = true;
          continue;
        }
        ruled_out_.insert(file);
        v1::History run = proto::read_recording_file(file);
        const bool fits =
            instance.empty() ? run.origin().boot_id() == support::boot_id() : run.process().instance() == instance;
        if (fits && (!result.recording || run.process().start_unix_ns() > result.recording->process().start_unix_ns()))
          result.recording = std::move(run);
      } catch (const support::Error&) {
        continue;  // Damaged, or another user's.
      }
    }
  }
  return result;
}

}  // namespace tern::dashboards
