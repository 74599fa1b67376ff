#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace tern::test {

class TemporaryDirectory {
 public:
  TemporaryDirectory() : path_(mkdtemp(std::string("/tmp/tern-test-XXXXXX").data())) {}
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + '/' + name; }

  std::vector<std::filesystem::path> files() const { return {std::filesystem::directory_iterator(path_), {}}; }

 private:
  std::string path_;
};

// Debian's redis-server package starts a service, and its program is only a link to this one of redis-tools.
inline std::string link_redis_server(const std::filesystem::path& directory) {
  const std::filesystem::path link = directory / "redis-server";
  if (!std::filesystem::is_symlink(link)) std::filesystem::create_symlink("/usr/bin/redis-check-rdb", link);
  return link;
}

inline std::string contents(const std::string& path) {
  std::ifstream file(path);
  std::string bytes(std::filesystem::file_size(path), '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  return bytes;
}

}  // namespace tern::test
