// Raw calls, so that ThreadSanitizer does not take the descriptor for one of the program's.
#include "process/lines.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "tern/base/fields.h"

namespace tern::base {

Lines::Lines(const char* path)
    : file_(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC)), error_(file_ < 0 ? errno : 0) {}

Lines::~Lines() {
  if (file_ >= 0) syscall(SYS_close, file_);
}

std::optional<std::string_view> Lines::next() {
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

std::string_view Lines::start() {
  refill();
  return unread_;
}

bool Lines::refill() {
  if (failed()) return false;
  const size_t kept = unread_.size();
  if (kept != 0) std::memmove(buffer_.data(), unread_.data(), kept);
  const long added = TEMP_FAILURE_RETRY(syscall(SYS_read, file_, buffer_.data() + kept, buffer_.size() - kept));
  if (added < 0) error_ = errno;
  unread_ = {buffer_.data(), kept + std::max(added, 0L)};
  return added > 0;
}

std::optional<size_t> sum_of_fields(const char* path, std::string_view prefix) {
  std::optional<size_t> sum;
  Lines lines(path);
  while (const auto line = lines.next()) {
    if (!line->starts_with(prefix)) continue;
    std::string_view amount = trim_spaces(line->substr(prefix.size()));
    sum = sum.value_or(0) + (to_integer<size_t>(take_field(amount, ' ')).value_or(0) << 10);
  }
  return sum;
}

}  // namespace tern::base
