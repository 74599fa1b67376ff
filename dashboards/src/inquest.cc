#include "inquest.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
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
    if (file.extension() != proto::kRecordingSuffix || !fs::is_regular_file(descriptor, ignored)) continue;
    held_ = support::Fd(open(descriptor.c_str(), O_PATH | O_CLOEXEC));
    ruled_out_.clear();
  }
}

std::vector<fs::path> Inquest::candidates(pid_t pid) const {
  const std::string in_name = '-' + std::to_string(pid) + '-';
  std::vector<fs::path> files;
  if (held_) files.emplace_back("/proc/self/fd/" + std::to_string(held_.get()));
  for (const fs::path& directory : directories_) {
    std::ranges::copy_if(files_in(directory), std::back_inserter(files), [&](const fs::path& file) {
      return file.extension() == proto::kRecordingSuffix && file.filename().native().find(in_name) != std::string::npos;
    });
  }
  std::erase_if(files, [&](const fs::path& file) { return ruled_out_.contains(file); });
  return files;
}

Inquest::Result Inquest::find(pid_t pid, const std::string& instance) {
  if (std::exchange(instance_, instance) != instance) ruled_out_.clear();
  Result result;
  for (const fs::path& file : candidates(pid)) {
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
  return result;
}

}  // namespace tern::dashboards
