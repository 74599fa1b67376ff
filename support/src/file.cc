#include "tern/support/file.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "tern/support/error.h"
#include "tern/support/secrets.h"

namespace tern::support {
namespace {

[[noreturn]] void fail(int number, const std::string& path) {
  throw Error::from_errno(number, "cannot write " + path, "choose another file");
}

}  // namespace

std::optional<std::string> read_up_to(const Fd& file, size_t limit) {
  if (!file) return std::nullopt;
  std::string contents;
  std::array<char, size_t{16} << 10> buffer;
  while (contents.size() < limit) {
    const ssize_t size =
        TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), std::min(buffer.size(), limit - contents.size())));
    if (size < 0) return std::nullopt;
    if (size == 0) break;
    contents.append(buffer.data(), size);
  }
  return contents;
}

void throw_unwritable(const std::string& path) { fail(errno, path); }

void check_writable(const std::string& path) {
  std::error_code ignored;
  if (path.empty()) fail(ENOENT, "a file without a name");
  if (std::filesystem::is_directory(path, ignored)) fail(EISDIR, path);
  if (access(path.c_str(), W_OK) == 0) return;
  if (errno != ENOENT || access((std::filesystem::path(path).parent_path() / ".").c_str(), W_OK) != 0)
    fail(errno, path);
}

void write_file(const std::string& path, std::string_view contents) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  const bool exists = fs::exists(status);
  if (exists && access(path.c_str(), W_OK) != 0) fail(errno, path);
  // Through a link, such as /dev/stdout, the file may be one that another process has open.
  const bool in_place = (exists && !fs::is_regular_file(status)) || fs::is_symlink(path, error);
  const std::string partial = fs::path(path).replace_filename(".tern-" + random_id());
  std::FILE* file = in_place ? nullptr : std::fopen(partial.c_str(), "wxe");
  // A file may be writable where its directory is not.
  const bool replaces = file != nullptr;
  if (!replaces && (in_place || exists)) file = std::fopen(path.c_str(), "we");
  if (file == nullptr) fail(errno, path);
  if (replaces && exists) fchmod(fileno(file), static_cast<mode_t>(status.permissions()));
  const bool written = std::fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  if (std::fclose(file) == 0 && written && (!replaces || std::rename(partial.c_str(), path.c_str()) == 0)) return;
  const int cause = errno;
  if (replaces) {
    fs::remove(partial, error);
  } else {
    fs::resize_file(path, 0, error);
  }
  fail(cause, path);
}

}  // namespace tern::support
