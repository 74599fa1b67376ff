#pragma once

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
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

  // Returns false if this process may not do that.
  bool create(int64_t limit) {
    const std::string parent(base::Cgroup("memory").directory());
    const std::string path = parent + "/tern-test-" + std::to_string(getpid());
    if (parent.empty() || mkdir(path.c_str(), 0755) != 0) return false;
    path_ = path;
    // Version 2's file, then version 1's. Swap would hide a failure.
    if (!set("memory.swap.max", 0)) set("memory.swappiness", 0);
    return set("memory.max", limit) || set("memory.limit_in_bytes", limit);
  }

  std::string command_to_enter() const { return "echo $$ >'" + path_ + "/cgroup.procs'"; }

 private:
  bool set(const char* file, int64_t value) const {
    return static_cast<bool>(std::ofstream(path_ + "/" + file) << value << std::flush);
  }

  std::string path_;
};

}  // namespace tern::test
