#include "tern/proto/recording.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cinttypes>
#include <vector>

#include "tern/base/internal/bits.h"
#include "tern/support/error.h"
#include "tern/support/text.h"

namespace tern::proto {
namespace {

using support::Error;
using support::Fd;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "TERNREC\n";
constexpr uint32_t kVersion = 1;
constexpr uint32_t kMarker = 0xfe'4d'52'f7;  // No UTF-8 text holds it.
constexpr size_t kAlignment = 8;
// A later writer of this version may make larger files than we do.
constexpr size_t kLargestFile = size_t{64} << 20;

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t exited;
  uint64_t file_size;
};

struct FrameHeader {
  uint32_t marker;
  uint32_t checksum;  // Of the rest of this header, and the payload.
  uint32_t length;
  uint32_t track;
  uint64_t sequence;
};
static_assert(sizeof(Header) == 24 && sizeof(FrameHeader) == 24);

constexpr std::array<size_t, 6> kRingStarts{sizeof(Header), 8 << 10, 1 << 20, 3 << 19, 2 << 20, kRecordingSize};

template <typename T>
T load(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

template <typename T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

uint32_t checksum(std::string_view frame) {
  frame.remove_prefix(offsetof(FrameHeader, length));
  return static_cast<uint32_t>(crc32_z(0, reinterpret_cast<const Bytef*>(frame.data()), frame.size()));
}

struct flock whole_file_lock() {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  return lock;
}

Header checked_header(std::string_view start, uint64_t file_size) {
  const auto header = load<Header>(start);
  if (start.empty() || !kMagic.starts_with(start.substr(0, kMagic.size()))) throw Error("it is not a Tern recording");
  if (start.size() < sizeof header) throw Error("it is truncated inside its header; copy it again");
  if (header.version > kVersion) {
    throw Error::newer_format(header.version, kVersion);
  }
  if (header.version == 0 || header.exited > 1 || header.file_size > kLargestFile ||
      header.file_size < std::max<uint64_t>(file_size, sizeof header)) {
    throw Error("its header is corrupt");
  }
  if (file_size < header.file_size) {
    throw Error(support::format("it is truncated, to %" PRIu64 " of %" PRIu64 " bytes; copy it again", file_size,
                                header.file_size));
  }
  return header;
}

struct Frame {
  uint32_t track;
  uint64_t sequence;
  std::string_view payload;
};

// A frame is found by its marker, so no index can be left half written.
std::vector<Frame> find_frames(std::string_view file) {
  std::vector<Frame> frames;
  size_t wasted = 0;
  for (size_t at = sizeof(Header); at + sizeof(FrameHeader) <= file.size(); at += kAlignment) {
    const auto header = load<FrameHeader>(file.substr(at));
    if (header.marker != kMarker || header.length > file.size() - at - sizeof header) continue;
    const std::string_view frame = file.substr(at, sizeof header + header.length);
    if (checksum(frame) == header.checksum) {
      frames.push_back({header.track, header.sequence, frame.substr(sizeof header)});
      at += base::align_up(frame.size(), kAlignment) - kAlignment;
    } else if ((wasted += frame.size()) > 16 * file.size()) {
      throw Error("it is corrupt throughout");
    }
  }
  std::ranges::sort(frames, {}, [](const Frame& frame) { return std::pair(frame.track, frame.sequence); });
  return frames;
}

Fd open_to_read(const std::string& path) { return Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)); }

std::string read_next(const Fd& file, size_t size) { return support::read_up_to(file, size).value_or(""); }

}  // namespace

std::string recording_header(uint64_t file_size) {
  return bytes_of(Header{load<std::array<char, 8>>(kMagic), kVersion, 0, file_size});
}

std::string recording_frame(Track track, uint64_t sequence, std::string_view payload) {
  std::string frame =
      bytes_of(FrameHeader{kMarker, 0, static_cast<uint32_t>(payload.size()), static_cast<uint32_t>(track), sequence});
  frame += payload;
  frame.replace(offsetof(FrameHeader, checksum), sizeof(uint32_t), bytes_of(checksum(frame)));
  frame.resize(base::align_up(frame.size(), kAlignment));
  return frame;
}

RecordingWriter::RecordingWriter(const std::string& path)
    : file_(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)) {
  int error = file_ ? 0 : errno;
  if (file_) {
    // Unlike flock's, this lock does not pass to a forked child. Without it the run only looks dead to readers.
    struct flock lock = whole_file_lock();
    fcntl(file_.get(), F_SETLK, &lock);
    error = write_at(0, recording_header(kRecordingSize));
    if (error == 0) error = posix_fallocate(file_.get(), 0, kRecordingSize);
    if (error != 0) unlink(path.c_str());
  }
  if (error != 0)
    throw Error::from_errno(error, "cannot write " + path, "set TERN_RECORD to another directory, or off");
}

int RecordingWriter::write_at(size_t offset, std::string_view bytes) const {
  const ssize_t written = pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
  if (written < 0) return errno;
  return static_cast<size_t>(written) == bytes.size() ? 0 : ENOSPC;
}

int RecordingWriter::append(Track track, const v1::History& part) {
  const auto index = static_cast<size_t>(track);
  Ring& ring = rings_[index];
  const size_t start = kRingStarts[index];
  const size_t size = kRingStarts[index + 1] - start;
  const std::string frame = recording_frame(track, ring.sequence, part.SerializeAsString());
  if (frame.size() > size) return EMSGSIZE;
  if (frame.size() > size - ring.used) {
    // A frame left here would outlive newer ones, and the hole after it would look like damage.
    if (const int error = write_at(start + ring.used, std::string(size - ring.used, '\0'))) return error;
    ring.used = 0;
  }
  if (const int error = write_at(start + ring.used, frame)) return error;
  ring.used += frame.size();
  ++ring.sequence;
  return 0;
}

void RecordingWriter::mark_exited() const { write_at(offsetof(Header, exited), "\1"); }

v1::History parse_recording(std::string_view file) {
  const Header header = checked_header(file, file.size());
  v1::History history;
  uint64_t damaged = 0;
  const Frame* previous = nullptr;
  const std::vector<Frame> frames = find_frames(file);
  for (const Frame& frame : frames) {
    const bool same_track = previous != nullptr && previous->track == frame.track;
    if (same_track && frame.sequence == previous->sequence) continue;
    if (same_track) damaged += frame.sequence - previous->sequence - 1;
    previous = &frame;
    if (v1::History part; part.ParseFromArray(frame.payload.data(), static_cast<int>(frame.payload.size()))) {
      if (part.has_survival()) history.clear_survival();  // Each covers the whole run.
      history.MergeFrom(part);
    } else {
      ++damaged;
    }
  }
  if (!history.has_process()) throw Error("it is corrupt: the frame that names the process is damaged");
  if (history.samples().empty()) throw Error("it has no sample: it is corrupt, or the process died as it started");
  history.set_state(header.exited != 0 ? v1::History::EXITED : v1::History::DIED);
  history.set_damaged_frames(damaged);
  return history;
}

std::optional<v1::History::State> recording_state(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const Fd file = open_to_read(path);
  // The lock first: a process that exits marks the header before it lets go.
  struct flock lock = whole_file_lock();
  const bool is_held = fcntl(file.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  const std::string start = read_next(file, sizeof(Header));
  if (!start.starts_with(kMagic)) return std::nullopt;
  if (is_held) return v1::History::RUNNING;
  return load<Header>(start).exited != 0 ? v1::History::EXITED : v1::History::DIED;
}

v1::History read_recording_file(const std::string& path) {
  const Fd file = open_to_read(path);
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) {
    throw Error::from_errno(errno, "cannot read " + path,
                            "check the path, and that you are the service's user or root");
  }
  try {
    const auto state = recording_state(path);
    const std::string start = read_next(file, sizeof(Header));
    const Header header = checked_header(start, status.st_size);
    v1::History history = parse_recording(start + read_next(file, header.file_size - start.size()));
    if (state == v1::History::RUNNING) history.set_state(*state);
    return history;
  } catch (const Error& error) {
    throw Error("cannot read " + path + ": " + error.what());
  }
}

}  // namespace tern::proto
