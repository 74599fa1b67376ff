// The settings that come from the environment. docs/settings.md describes their syntax.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

namespace tern::base {

inline constexpr int kGcOff = -1;
inline constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

// GODEBUG.
struct DebugSettings {
  int gctrace = 0;
  int gcpacertrace = 0;
  int gccheckmark = 0;
  int clobberfree = 0;
  int gcgenerations = 1;
  int madvdontneed = 1;
  int disablethp = 0;
  int mallocthread = 1;
  int schedtrace = 0;
  int asyncpreemptoff = 0;
  int containermaxprocs = 1;
  int updatemaxprocs = 1;
  int memprofilerate = 512 * 1024;
};

// GOMEMLIMIT: a size, or a share of the container's limit.
struct MemoryLimit {
  int64_t bytes = kNoLimit;
  double container_share = 0;  // If above zero, this holds instead of `bytes`.

  // The limit in bytes, given the container's (kNoLimit if it has none).
  int64_t resolve(int64_t container_limit) const {
    if (container_share <= 0) return bytes;
    if (container_limit == kNoLimit || container_share >= 1) return container_limit;
    return static_cast<int64_t>(static_cast<double>(container_limit) * container_share);
  }
};

enum class Traceback : uint8_t { none, single, all, system, crash };

struct Settings {
  int gc_percent = 100;                              // GOGC
  MemoryLimit memory_limit{.container_share = 0.9};  // GOMEMLIMIT
  int max_procs = 0;                                 // GOMAXPROCS; 0 if unset
  size_t stack_size = size_t{8} << 20;               // TERN_STACK
  Traceback traceback = Traceback::single;           // GOTRACEBACK
};

// Parsed on first use. Never fails and never allocates: malloc calls it.
const DebugSettings& debug_settings();

// Parsed on first use. A malformed value ends the process with status 2.
const Settings& settings();

}  // namespace tern::base
