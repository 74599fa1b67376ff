// The questions of process.h that list a directory, and so allocate.
#include <sys/stat.h>

#include <filesystem>

#include "tern/base/fields.h"
#include "tern/base/process.h"

namespace tern::base {
namespace {

std::optional<std::vector<int>> numbers_in(const char* directory) {
  std::error_code error;
  std::vector<int> numbers;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    numbers.push_back(to_integer<int>(entry->path().filename().native()).value_or(0));
  }
  return error ? std::nullopt : std::optional(std::move(numbers));
}

}  // namespace

std::optional<std::vector<int>> os_thread_ids() { return numbers_in("/proc/self/task"); }

size_t open_descriptors() {
  struct stat directory{};  // Since Linux 6.2, its size is the count.
  if (stat("/proc/self/fd", &directory) == 0 && directory.st_size > 0) return directory.st_size;
  return numbers_in("/proc/self/fd").value_or(std::vector<int>()).size();
}

}  // namespace tern::base
