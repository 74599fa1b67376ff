#include "tern/base/cgroup.h"

#include <algorithm>
#include <initializer_list>

#include "process/lines.h"
#include "tern/base/fields.h"

namespace tern::base {
namespace {

// v1 spells "no limit" as the largest multiple of the page size.
constexpr int64_t kLargestRealLimit = int64_t{1} << 62;

// A path of fixed capacity. One that outgrows it becomes empty, and so names no file.
class Path {
 public:
  Path(std::initializer_list<std::string_view> parts) {
    for (const std::string_view part : parts) append(part);
  }

  void append(std::string_view part) {
    overflowed_ = overflowed_ || part.size() >= text_.size() - length_;
    if (!overflowed_) length_ += part.copy(text_.data() + length_, part.size());
  }

  // mountinfo writes spaces, tabs, newlines and backslashes as three octal digits after a backslash.
  void append_unescaped(std::string_view part) {
    while (!part.empty()) {
      const bool escaped = part.size() >= 4 && part[0] == '\\';
      const char c = escaped ? static_cast<char>((part[1] & 3) << 6 | (part[2] & 7) << 3 | (part[3] & 7)) : part[0];
      append({&c, 1});
      part.remove_prefix(escaped ? 4 : 1);
    }
  }

  const char* c_str() const { return overflowed_ ? "" : text_.data(); }
  std::string_view view() const { return c_str(); }

 private:
  std::array<char, PATH_MAX> text_{};
  size_t length_ = 0;
  bool overflowed_ = false;
};

bool lists(std::string_view list, std::string_view word, char separator = ',') {
  while (!list.empty()) {
    if (take_field(list, separator) == word) return true;
  }
  return false;
}

// One look at a cgroup's files.
class Reading {
 public:
  // The rest of the first line to start with `prefix`, as numbers with a space between them.
  std::array<std::optional<int64_t>, 2> numbers(std::string_view directory, std::string_view file,
                                                std::string_view prefix = "") {
    Lines lines(Path{directory, "/", file}.c_str());
    while (auto line = lines.next()) {
      if (!line->starts_with(prefix)) continue;
      line->remove_prefix(prefix.size());
      return {to_integer<int64_t>(take_field(*line, ' ')), to_integer<int64_t>(*line)};
    }
    starved_ = starved_ || lines.is_starved();
    return {};
  }

  // `found`, which it also stores in `last`. But a limit must not vanish while the process is out of descriptors.
  template <typename Limit>
  Limit conclude(Limit found, std::atomic<Limit>& last) const {
    return starved_ ? last.load() : last = found;
  }

 private:
  bool starved_ = false;
};

struct Membership {
  Path path{};  // Within the hierarchy. Empty if there is none.
  bool v1 = false;
};

// Lines read "id:controllers:path". On a machine with both versions, v2 has only the controllers that v1 lacks.
Membership find_membership(std::string_view controller, std::string_view root) {
  Membership found;
  Lines lines(Path{root, "/proc/self/cgroup"}.c_str());
  while (auto line = lines.next()) {
    const std::string_view id = take_field(*line, ':');
    if (lists(take_field(*line, ':'), controller)) return {{*line}, true};
    if (id == "0") found.path = {*line};
  }
  return found;
}

struct Mount {
  std::string_view subtree;  // The part of the file system that is mounted.
  std::string_view point;
  std::string_view type;
  std::string_view options;
};

// Lines read "id parent device subtree point flags [tags...] - type source options".
Mount parse_mount(std::string_view line) {
  Mount mount;
  for (int i = 0; i < 3; ++i) take_field(line, ' ');
  mount.subtree = take_field(line, ' ');
  mount.point = take_field(line, ' ');
  while (!line.empty() && take_field(line, ' ') != "-") {
  }
  mount.type = take_field(line, ' ');
  take_field(line, ' ');
  mount.options = line;
  return mount;
}

// What leads from `subtree` down to `path`: empty, or starting with a slash. Nothing if `path` is outside it.
std::optional<std::string_view> path_below(std::string_view subtree, std::string_view path) {
  if (subtree == "/") subtree = "";
  if (path == "/") path = "";
  if (!path.starts_with(subtree)) return std::nullopt;
  path.remove_prefix(subtree.size());
  // ".." appears when the process was moved out of its cgroup namespace.
  if ((!path.empty() && path.front() != '/') || lists(path, "..", '/')) return std::nullopt;
  return path;
}

}  // namespace

Cgroup::Cgroup(std::string_view controller, std::string_view root) {
  const Membership membership = find_membership(controller, root);
  if (membership.path.view().empty()) return;
  v1_ = membership.v1;
  Lines lines(Path{root, "/proc/self/mountinfo"}.c_str());
  while (const auto line = lines.next()) {
    const Mount mount = parse_mount(*line);
    if (v1_ ? mount.type != "cgroup" || !lists(mount.options, controller) : mount.type != "cgroup2") continue;
    Path path{};
    path.append_unescaped(mount.subtree);
    const auto below = path_below(path.view(), membership.path.view());
    if (!below) continue;
    path = {root};
    path.append_unescaped(mount.point);
    mount_length_ = path.view().size();
    path.append(*below);
    length_ = path.view().copy(directory_.data(), directory_.size());
    return;
  }
}

int64_t Cgroup::memory_limit() const {
  if (length_ == 0) return kNoLimit;
  Reading reading;
  int64_t tightest = kNoLimit;
  const auto tighten = [&](std::optional<int64_t> limit) {
    if (limit && *limit >= 0 && *limit < kLargestRealLimit) tightest = std::min(tightest, *limit);
  };
  // Only v1 tells of the ancestors that a container cannot see.
  if (v1_) tighten(reading.numbers(directory(), "memory.stat", "hierarchical_memory_limit ")[0]);
  for (std::string_view level = directory();; level = level.substr(0, level.rfind('/'))) {
    tighten(reading.numbers(level, v1_ ? "memory.limit_in_bytes" : "memory.max")[0]);
    // Above this the kernel kills nothing, but all but stops the process.
    if (!v1_) tighten(reading.numbers(level, "memory.high")[0]);
    if (level.size() <= mount_length_) return reading.conclude(tightest, last_memory_limit_);
  }
}

std::optional<double> Cgroup::cpu_quota() const {
  if (length_ == 0) return std::nullopt;
  Reading reading;
  auto [quota, period] = reading.numbers(directory(), v1_ ? "cpu.cfs_quota_us" : "cpu.max");
  if (v1_) period = reading.numbers(directory(), "cpu.cfs_period_us")[0];
  const bool is_set = quota && period && *quota > 0 && *period > 0;
  const double cpus =
      reading.conclude(is_set ? static_cast<double>(*quota) / static_cast<double>(*period) : 0, last_cpu_quota_);
  return cpus > 0 ? std::optional(cpus) : std::nullopt;
}

int max_procs_for(int cpus, std::optional<double> cpu_quota) {
  const double wanted = std::min<double>(cpus, std::max(2.0, cpu_quota.value_or(cpus)));
  const int whole = static_cast<int>(wanted);
  return whole < wanted ? whole + 1 : whole;
}

}  // namespace tern::base
