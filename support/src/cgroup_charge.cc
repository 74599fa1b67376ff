#include "tern/support/cgroup_charge.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tern/base/fields.h"
#include "tern/support/file.h"

namespace tern::support {
namespace {

// With a newline in front, so that every line follows one.
std::string read_lines(const std::string& path) {
  constexpr size_t kEnough = 8192;
  return '\n' + read_up_to(Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)), kEnough).value_or("");
}

// The rest of the first line that starts with `key`.
std::optional<uint64_t> number_after(std::string_view lines, const std::string& key) {
  const size_t start = lines.find('\n' + key);
  if (start == std::string_view::npos) return std::nullopt;
  lines.remove_prefix(start + 1 + key.size());
  return base::to_integer<uint64_t>(lines.substr(0, lines.find('\n')));
}

struct Names {
  const char* charge_file;
  const char* events_file;
  const char* anonymous;
  const char* files;  // With shared memory.
  const char* shared;
};
constexpr std::array<Names, 2> kVersions{{
    {"/memory.current", "/memory.events", "anon ", "file ", "shmem "},
    {"/memory.usage_in_bytes", "/memory.oom_control", "total_rss ", "total_cache ", "total_shmem "},
}};

}  // namespace

std::optional<CgroupCharge> read_cgroup_charge(const std::string& directory) {
  if (directory.empty()) return std::nullopt;
  for (const Names& names : kVersions) {
    const auto charge = number_after(read_lines(directory + names.charge_file), "");
    if (!charge) continue;
    const std::string stat = read_lines(directory + "/memory.stat");
    const uint64_t anonymous = number_after(stat, names.anonymous).value_or(0);
    const uint64_t files = number_after(stat, names.files).value_or(0);
    const uint64_t shared = std::min(number_after(stat, names.shared).value_or(0), files);
    return CgroupCharge{
        .total = *charge,
        .anonymous = anonymous,
        .cache = std::min(files - shared, *charge),
        .shared = shared,
        .kernel = *charge - std::min(anonymous + files, *charge),
        .oom_kills = number_after(read_lines(directory + names.events_file), "oom_kill ").value_or(0),
    };
  }
  return std::nullopt;
}

std::string charged_cgroup(std::string directory) {
  // By name, since the process may have no descriptor left to open a file with.
  const auto has = [&](const char* file) { return access((directory + file).c_str(), F_OK) == 0; };
  for (; directory.starts_with('/') && has("/cgroup.procs"); directory.resize(directory.rfind('/'))) {
    if (std::ranges::any_of(kVersions, has, &Names::charge_file)) return directory;
  }
  return {};
}

}  // namespace tern::support
