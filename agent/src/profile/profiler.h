// Taking a profile of any kind.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tern/base/internal/os.h"
#include "tern/profile.h"

namespace tern::agent {

struct ProfileOrder {
  ProfileKind kind;
  bool timed;
  int debug = 0;
};

struct ProfileFile {
  std::string data;
  std::vector<std::string> notes{};
};

// Waits no longer than it is told to, and returns whether the profile should go on. It may throw to abandon it.
using Rest = std::function<bool(base::Nanos at_most)>;

// Call it on a plain thread with a large stack. `rest` is first called once a timed profile is recording. Throws Error.
ProfileFile run_profiler(const ProfileOrder& order, const Rest& rest);

// Likewise, how long each goroutine that became runnable waited to run, the shortest first.
std::vector<base::Nanos> scheduling_latencies(const Rest& rest);

}  // namespace tern::agent
