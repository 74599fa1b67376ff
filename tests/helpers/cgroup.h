#pragma once

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

#include "tern/base/cgroup.h"

namespace tern::test {

// A child of the test's own memory cgroup.
class ChildCgroup {
 public:
  ChildCgroup() = default;
  ChildCgroup(const ChildCgroup&) = delete;
  ~ChildCgroup() {
    if (!path_.empty()) {
      EXPECT_EQ(rmdir(path_.c_str()), 0) << path_ << ": " << std::strerror(errno);
    }
  }

  // Returns false if this process may not do that. With TERN_TEST_NEEDS_CGROUPS set, the test then fails.
  bool create(int64_t limit) {
    const bool is_made = create_below(std::string(base::Cgroup("memory").directory())) &&
                         (set("memory.max", limit) || set("memory.limit_in_bytes", limit));
    EXPECT_TRUE(is_made || std::getenv("TERN_TEST_NEEDS_CGROUPS") == nullptr) << "cannot make a memory cgroup";
    return is_made;
  }

  // With no limit of its own.
  bool create_below(const std::string& parent) {
    const std::string path = parent + "/tern-test-" + std::to_string(getpid());
    if (parent.empty() || mkdir(path.c_str(), 0755) != 0) return false;
    path_ = path;
    // Version 2's file, then version 1's. Swap would hide a failure.
    if (!set("memory.swap.max", 0)) set("memory.swappiness", 0);
    return true;
  }

  const std::string& path() const { return path_; }
  std::string command_to_enter() const { return "echo $$ >'" + path_ + "/cgroup.procs'"; }

  template <typename Value>
  bool set(const char* file, const Value& value) const {
    return static_cast<bool>(std::ofstream(path_ + "/" + file) << value << std::flush);
  }

 private:
  std::string path_;
};

}  // namespace tern::test
