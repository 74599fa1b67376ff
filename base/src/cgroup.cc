#include "tern/base/cgroup.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <initializer_list>

#include "tern/base/settings.h"
#include "text.h"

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

// Reads a file line by line, and skips lines that do not fit: an overlay mount's options can be far longer.
class Lines {
 public:
  explicit Lines(const Path& path) : fd_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}
  Lines(const Lines&) = delete;
  Lines& operator=(const Lines&) = delete;
  ~Lines() {
    if (fd_ >= 0) close(fd_);
    errno = saved_errno_;
  }

  // The line is valid until the next call.
  std::optional<std::string_view> next() {
    bool too_long = false;
    for (;;) {
      if (unread_.find('\n') != std::string_view::npos) {
        const std::string_view line = take_field(unread_, '\n');
        if (!too_long) return line;
        too_long = false;
      } else if (unread_.size() == buffer_.size()) {
        unread_.remove_prefix(unread_.size());
        too_long = true;
      } else if (!refill()) {
        if (unread_.empty() || too_long) return std::nullopt;
        return take_field(unread_, '\n');
      }
    }
  }

 private:
  bool refill() {
    if (fd_ < 0) return false;
    const size_t kept = unread_.size();
    std::memmove(buffer_.data(), unread_.data(), kept);
    const ssize_t added = TEMP_FAILURE_RETRY(read(fd_, buffer_.data() + kept, buffer_.size() - kept));
    unread_ = {buffer_.data(), kept + std::max<ssize_t>(added, 0)};
    return added > 0;
  }

  int saved_errno_ = errno;
  int fd_;
  std::array<char, PATH_MAX> buffer_{};
  std::string_view unread_{buffer_.data(), 0};
};

bool lists(std::string_view list, std::string_view word, char separator = ',') {
  while (!list.empty()) {
    if (take_field(list, separator) == word) return true;
  }
  return false;
}

// The number that fills the rest of the first line to start with `prefix`.
std::optional<int64_t> read_number(std::string_view directory, std::string_view file, std::string_view prefix = "") {
  Lines lines({directory, "/", file});
  while (const auto line = lines.next()) {
    if (line->starts_with(prefix)) return to_integer<int64_t>(line->substr(prefix.size()));
  }
  return std::nullopt;
}

struct Membership {
  Path path{};  // Within the hierarchy. Empty if there is none.
  bool v1 = false;
};

// Lines read "id:controllers:path". On a machine with both versions, v2 has only the controllers that v1 lacks.
Membership find_membership(std::string_view controller, std::string_view root) {
  Membership found;
  Lines lines({root, "/proc/self/cgroup"});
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
  Lines lines({root, "/proc/self/mountinfo"});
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
  int64_t tightest = kNoLimit;
  const auto tighten = [&](std::optional<int64_t> limit) {
    if (limit && *limit >= 0 && *limit < kLargestRealLimit) tightest = std::min(tightest, *limit);
  };
  // Only v1 tells of the ancestors that a container cannot see.
  if (v1_) tighten(read_number(directory(), "memory.stat", "hierarchical_memory_limit "));
  for (std::string_view level = directory();; level = level.substr(0, level.rfind('/'))) {
    tighten(read_number(level, v1_ ? "memory.limit_in_bytes" : "memory.max"));
    if (level.size() <= mount_length_) return tightest;
  }
}

std::optional<int64_t> Cgroup::cpu_quota() const {
  if (length_ == 0) return std::nullopt;
  std::optional<int64_t> quota;
  std::optional<int64_t> period;
  if (v1_) {
    quota = read_number(directory(), "cpu.cfs_quota_us");
    period = read_number(directory(), "cpu.cfs_period_us");
  } else {
    Lines lines({directory(), "/cpu.max"});
    std::string_view line = lines.next().value_or("");
    quota = to_integer<int64_t>(take_field(line, ' '));
    period = to_integer<int64_t>(line);
  }
  if (!quota || !period || *quota <= 0 || *period <= 0) return std::nullopt;
  return (*quota - 1) / *period + 1;
}

int max_procs_for(int cpus, std::optional<int64_t> cpu_quota) {
  return static_cast<int>(std::min<int64_t>(cpus, std::max<int64_t>(2, cpu_quota.value_or(cpus))));
}

}  // namespace tern::base
