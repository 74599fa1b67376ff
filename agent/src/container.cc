#include "tern/agent/container.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "tern/agent/file.h"
#include "tern/agent/text.h"
#include "tern/base/cgroup.h"
#include "tern/base/fields.h"
#include "tern/base/limits.h"
#include "tern/base/settings.h"

namespace tern::agent {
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

std::optional<v1::Container> read_container(const std::string& directory) {
  if (directory.empty()) return std::nullopt;
  for (const Names& names : kVersions) {
    const auto charge = number_after(read_lines(directory + names.charge_file), "");
    if (!charge) continue;
    const std::string stat = read_lines(directory + "/memory.stat");
    const uint64_t anonymous = number_after(stat, names.anonymous).value_or(0);
    const uint64_t files = number_after(stat, names.files).value_or(0);
    const uint64_t shared = std::min(number_after(stat, names.shared).value_or(0), files);
    v1::Container container;
    container.set_charge_bytes(*charge);
    container.set_anonymous_bytes(anonymous);
    container.set_cache_bytes(std::min(files - shared, *charge));
    container.set_shared_bytes(shared);
    container.set_kernel_bytes(*charge - std::min(anonymous + files, *charge));
    container.set_oom_kills(number_after(read_lines(directory + names.events_file), "oom_kill ").value_or(0));
    return container;
  }
  return std::nullopt;
}

const std::string& container_directory() {
  static const auto* const directory = new std::string(base::Cgroup("memory").directory());
  return *directory;
}

std::optional<v1::Container> measure_container() {
  auto container = read_container(container_directory());
  const int64_t limit = container ? base::container_memory_limit() : base::kNoLimit;
  if (container && limit != base::kNoLimit) container->set_limit_bytes(limit);
  return container;
}

std::string boot_id() { return valid_utf8(trim(read_lines("/proc/sys/kernel/random/boot_id"))); }

}  // namespace tern::agent
