// The flight recorder's file. docs/recorder.md describes its bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tern/support/file.h"
#include "tern/v1/analysis.pb.h"

namespace tern::proto {

inline constexpr std::string_view kRecordingSuffix = ".ternrec";
inline constexpr size_t kRecordingSize = size_t{5} << 19;

// Each has a ring of its own, so that a storm of cycles does not push out the samples.
enum class Track : uint8_t { identity, samples, cycles, censuses, survival };

// The parts of a file, for tests that make one in memory.
std::string recording_header(uint64_t file_size);
std::string recording_frame(Track track, uint64_t sequence, std::string_view payload);

// Uses pwrite, since a store to a mapping would end the process when the disk fails.
class RecordingWriter {
 public:
  // Creates the file with all of its blocks, and holds a lock on it until the process ends. Throws Error.
  explicit RecordingWriter(const std::string& path);

  // Overwrites the track's oldest frames. Returns zero or an errno value.
  [[nodiscard]] int append(Track track, const v1::History& part);
  // Any thread may call this.
  void mark_exited() const;

 private:
  struct Ring {
    size_t used = 0;
    uint64_t sequence = 0;
  };

  int write_at(size_t offset, std::string_view bytes) const;

  support::Fd file_;
  std::array<Ring, 5> rings_{};
};

// Skips frames that are torn or damaged. Throws Error if it is not a whole recording of a version that we know.
v1::History parse_recording(std::string_view file);

// From its header and its lock. Nothing unless it is a regular file that starts as a recording does.
// Closing a file drops the process's locks on it, so a process must not ask about the one that it writes.
std::optional<v1::History::State> recording_state(const std::string& path);

// Throws Error.
v1::History read_recording_file(const std::string& path);

}  // namespace tern::proto
