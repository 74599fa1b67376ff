#include "tern/support/error.h"

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <utility>
#include <vector>

namespace tern::support {
namespace {

// A std::error_code is only a number, so each distinct message gets one.
class Messages final : public std::error_category {
 public:
  int number_of(const std::string& message, std::errc kind) {
    const std::lock_guard lock(mutex_);
    const Entry entry{message, kind};
    auto found = std::ranges::find(entries_, entry);
    if (found == entries_.end()) found = entries_.insert(found, entry);
    return static_cast<int>(found - entries_.begin()) + 1;
  }

  const char* name() const noexcept override { return "tern.agent"; }
  std::string message(int number) const override {
    const std::lock_guard lock(mutex_);
    return entries_[number - 1].first;
  }
  std::error_condition default_error_condition(int number) const noexcept override {
    const std::lock_guard lock(mutex_);
    return entries_[number - 1].second;
  }

 private:
  using Entry = std::pair<std::string, std::errc>;
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
};

std::string mend_for(int number, const std::string& usual) {
  if (number == EMFILE) return "raise ulimit -n";
  if (number == ENFILE) return "raise fs.file-max";
  return number == ENOMEM ? "see ulimit -v, vm.max_map_count, vm.overcommit_memory and the container's memory limit"
                          : usual;
}

}  // namespace

Error Error::from_errno(int number, const std::string& action, const std::string& mend) {
  return Error(action + ": " + std::generic_category().message(number) + "; " + mend_for(number, mend),
               static_cast<std::errc>(number));
}

Error Error::from(const std::exception& failure) {
  if (const auto* own = dynamic_cast<const Error*>(&failure)) return *own;
  if (dynamic_cast<const std::bad_alloc*>(&failure) != nullptr) return from_errno(ENOMEM, "out of memory");
  const auto* system = dynamic_cast<const std::system_error*>(&failure);
  const std::string mend = system != nullptr ? mend_for(system->code().value(), "") : "";
  return Error(failure.what() + (mend.empty() ? "" : "; " + mend), std::errc::io_error);
}

Error Error::newer_format(int64_t version, int64_t known) {
  return Error("it has version " + std::to_string(version) + " of the format, and this tern reads version " +
               std::to_string(known) + "; use a newer tern");
}

std::error_code Error::code() const {
  static auto* const messages = new Messages;  // Never destroyed: a code may be read during exit.
  return {messages->number_of(what(), kind_), *messages};
}

}  // namespace tern::support
