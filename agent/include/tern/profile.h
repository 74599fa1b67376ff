// Profiles in pprof's format, and execution traces for `go tool trace`. Link tern::agent; the agent need not be
// running. Any goroutine or thread may call these. An error's message() names the cause and the mend.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tern/sched/result.h"
#include "tern/sched/time.h"

namespace tern {

enum class ProfileKind : uint8_t { heap, allocs, goroutine, cpu, block, mutex, trace };

const char* profile_name(ProfileKind kind);
std::optional<ProfileKind> profile_named(std::string_view name);

// Returns the file's bytes. A CPU profile or a trace needs a `length`. For the other kinds, a `length` asks for the
// change over that time, and turns the block or mutex profile on meanwhile if it is off.
Result<std::string> take_profile(ProfileKind kind, Duration length = std::chrono::seconds(0));
Result<void> write_profile(ProfileKind kind, const std::string& path, Duration length = std::chrono::seconds(0));

// A profile whose length the program decides. Destroying it unfinished discards it.
class Recording {
 public:
  // Fails if it is a CPU profile or a trace, and another is being taken.
  static Result<Recording> start(ProfileKind kind);

  Recording(Recording&&) = default;
  Recording& operator=(Recording&&) = default;

  // Only the first call of either succeeds.
  Result<std::string> finish();
  Result<void> finish(const std::string& path);

 private:
  friend Result<std::string> take_profile(ProfileKind kind, Duration length);

  class Job;
  Recording() = default;
  static Result<Recording> start(ProfileKind kind, bool timed);

  std::shared_ptr<Job> job_;  // Never shared: this spares the header a destructor.
};

// Each setter returns the old value, and zero turns its profile off.

// The mean number of allocated bytes between samples: 512 KiB at first, and at most 32 MiB. 1 samples everything.
size_t set_mem_profile_rate(size_t bytes);
// Keeps every wait of at least this many nanoseconds, and shorter ones in proportion. Off at first.
int64_t set_block_profile_rate(int64_t nanoseconds);
// Keeps one in this many contended unlocks. Off at first.
int64_t set_mutex_profile_fraction(int64_t one_in);

}  // namespace tern
