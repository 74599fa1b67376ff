// The world stops only while the process is copied. The copy then writes the graph to a pipe at its own pace.
//
// Each page that the service writes while the copy still has it costs a page more. A thread watches that cost, and
// ends the copy once it takes half of the room that was left.
#include "snapshot/capture.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "accounting/container_memory.h"
#include "malloc_link.h"
#include "resources.h"
#include "snapshot/description.h"
#include "snapshot/walk.h"
#include "tern/base/internal/os.h"
#include "tern/base/limits.h"
#include "tern/base/process.h"
#include "tern/base/process_copy.h"
#include "tern/base/sanitizer.h"
#include "tern/support/file.h"
#include "tern/support/text.h"

namespace tern::agent::snapshot {
namespace {

using support::Error;
using support::Fd;

constexpr int64_t kMiB = 1 << 20;
// The copy's index of the heap, and its stack and buffers.
constexpr int64_t kIndexShare = 80;
constexpr int64_t kFixedCost = kMiB;
// Twice what a thread can make the kernel copy while the watcher and the copy wait for a crowded CPU.
constexpr int64_t kWrittenUnwatched = 192 * kMiB;
constexpr auto kWatchInterval = std::chrono::milliseconds(1);
constexpr base::Nanos kMeasureInterval = 100 * base::kMillisecond;
constexpr base::Nanos kPatience = 30 * base::kSecond;

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / kMiB; }

[[noreturn]] void refuse(const std::string& why) { throw Error(why, std::errc::device_or_resource_busy); }

int64_t room_left() {
  auto used = static_cast<int64_t>(base::anonymous_resident_bytes() + base::page_table_bytes());
  if (const auto container = measure_container(); container && container->limit_bytes() != 0) {
    used = std::max(used, static_cast<int64_t>(container->charge_bytes() - container->cache_bytes()));
  }
  return std::min(base::container_memory_limit() - used, static_cast<int64_t>(base::available_memory_bytes()));
}

// How many other threads usually run or want to, over a tenth of a second.
int64_t busy_threads() {
  std::array<int64_t, 21> counts{};
  for (int64_t& count : counts) {
    std::this_thread::sleep_for(5 * kWatchInterval);
    const auto threads = base::os_thread_ids();
    if (!threads) throw Error::from_errno(EMFILE, "cannot list the threads");
    for (const int id : *threads) {
      if (id != base::os_thread_id() && !base::is_thread_asleep(id)) ++count;
    }
  }
  std::ranges::sort(counts);
  return counts[counts.size() / 2];
}

// Throws Error unless there is room for the copy, and for what the service may write before the watcher can act.
// The OOM killer is no safeguard by itself: if the copy's pages are slow to come free, it takes the service next.
void admit(int64_t room, int64_t page_tables) {
  const auto resident = static_cast<int64_t>(base::anonymous_resident_bytes());
  const int64_t at_once = 2 * (page_tables + resident / kIndexShare + kFixedCost);
  if (room >= at_once + resident) return;
  const int64_t busy = busy_threads();
  const int64_t needed = at_once + std::min(resident, busy * kWrittenUnwatched);
  if (room >= needed) return;
  refuse(support::format(
      "a snapshot would not be safe: with %s busy it needs %.1f MiB of room, and only %.1f MiB is left; %sraise "
      "the memory limit, or take a heap profile",
      busy == 1 ? "1 thread" : (std::to_string(busy) + " threads").c_str(), mebibytes(needed),
      mebibytes(std::max<int64_t>(room, 0)), room >= at_once ? "drain its traffic, " : ""));
}

// /proc/PID/syscall ends with the stack pointer and the next instruction, unless the thread is running.
std::vector<base::Frame> waiting_threads() {
  constexpr size_t kMostThreads = 256;
  std::vector<base::Frame> frames;
  const auto threads = base::os_thread_ids();
  if (!threads) return frames;
  for (const int id : *threads) {
    if (id == base::os_thread_id() || frames.size() == kMostThreads) continue;
    const Fd file(open(("/proc/self/task/" + std::to_string(id) + "/syscall").c_str(), O_RDONLY | O_CLOEXEC));
    const std::string line = support::read_up_to(file, 512).value_or("");
    const size_t last = line.rfind(' ');
    if (last == std::string::npos || line.rfind(' ', last - 1) == std::string::npos) continue;
    const uintptr_t sp = std::strtoull(line.c_str() + line.rfind(' ', last - 1), nullptr, 16);
    if (sp == 0) continue;
    frames.push_back({.pc = std::strtoull(line.c_str() + last, nullptr, 16), .sp = reinterpret_cast<std::byte*>(sp)});
  }
  return frames;
}

// The copy of the process, and the thread that makes and watches it.
class Copy {
 public:
  enum class Outcome : uint8_t { whole, not_made, too_costly, stalled, failed };

  Copy(const WalkOrder& order, Fd pipe, int64_t page_tables, int64_t budget)
      : order_(order), pipe_(std::move(pipe)), page_tables_(page_tables), budget_(budget) {
    // One of the runtime's: it is not attached, and the walk leaves its stack out.
    start_thread("tern-snapshot", [](void* copy) { static_cast<Copy*>(copy)->run(); }, this);
  }
  Copy(const Copy&) = delete;
  Copy& operator=(const Copy&) = delete;
  ~Copy() {
    abandoned_ = true;
    wait();
  }

  void note_progress() { last_progress_ = base::now(); }

  // Waits for its end. Throws Error unless it wrote everything.
  void finish() {
    wait();
    switch (outcome_) {
      case Outcome::whole:
        return;
      case Outcome::not_made:
        refuse(Error::from_errno(error_, "cannot copy the process for a snapshot",
                                 "see pids.max, vm.overcommit_memory and seccomp's rule for clone")
                   .what());
      case Outcome::too_costly:
        refuse(support::format(
            "the snapshot was abandoned to protect the service, which wrote so much meanwhile that it cost %.1f "
            "MiB of the %.1f MiB left; try under less load, or take a heap profile",
            mebibytes(peak_), mebibytes(2 * budget_)));
      case Outcome::stalled:
        refuse("the snapshot was abandoned after " + support::format_duration(kPatience) + " without progress");
      case Outcome::failed:
        refuse("the copy of the process that takes the snapshot was killed, or could not read /proc/self/maps");
    }
  }

  base::Nanos stall() const { return stall_; }
  int64_t peak() const { return peak_; }

 private:
  void wait() const {
    while (!done_) std::this_thread::sleep_for(kWatchInterval);
  }

  void run() {
    base::ask_for_prompt_turns();
    const base::Nanos began = base::now();
    const uint64_t faults = base::minor_faults();
    int id = 0;
    {
      const base::StoppedWorld world;
      id = base::copy_process(order_.pipe);
      if (id == 0) walk_and_exit(world, order_);
    }
    stall_ = base::now() - began;
    pipe_ = Fd();
    error_ = -id;
    outcome_ = id < 0 ? Outcome::not_made : watch(id, faults);
    done_ = true;
  }

  // Measuring is slow, but no page is copied without a fault, and faults are cheap to count.
  Outcome watch(int id, uint64_t faults_measured) {
    Outcome outcome = Outcome::whole;
    int64_t measured = page_tables_;
    base::Nanos next_measure = 0;
    note_progress();
    for (; !base::has_ended(id); std::this_thread::sleep_for(kWatchInterval)) {
      const uint64_t faults = base::minor_faults();
      const int64_t at_most = measured + static_cast<int64_t>((faults - faults_measured) * base::kOsPageSize);
      if (at_most > budget_ || base::now() >= next_measure) {
        const std::optional<size_t> unshared = base::unshared_bytes(id);
        measured = unshared ? page_tables_ + static_cast<int64_t>(*unshared) : at_most;
        faults_measured = faults;
        next_measure = base::now() + kMeasureInterval;
        if (!unshared && base::has_ended(id)) break;
        peak_ = std::max(peak_, measured);
      }
      if (measured > budget_) outcome = Outcome::too_costly;
      if (abandoned_ || base::now() - last_progress_ > kPatience) outcome = Outcome::stalled;
      if (outcome != Outcome::whole) break;
    }
    // The copy needs a CPU to give its pages back, and until then each write still costs one.
    std::optional<base::StoppedWorld> world;
    if (outcome == Outcome::too_costly) {
      base::stop_copy(id, false);
      world.emplace();
    }
    for (const base::Nanos deadline = base::now() + base::kSecond; !base::has_ended(id);) {
      base::stop_copy(id, base::now() > deadline);
      std::this_thread::sleep_for(kWatchInterval);
    }
    if (base::reap_copy(id)) return Outcome::whole;
    return outcome == Outcome::whole ? Outcome::failed : outcome;
  }

  const WalkOrder& order_;
  Fd pipe_;
  const int64_t page_tables_;
  const int64_t budget_;
  std::atomic<base::Nanos> last_progress_{0};
  std::atomic<bool> abandoned_{false};
  std::atomic<bool> done_{false};  // The thread's last touch. The rest is valid after it.
  Outcome outcome_ = Outcome::failed;
  int error_ = 0;
  base::Nanos stall_ = 0;
  int64_t peak_ = 0;
};

std::optional<std::string> read_exactly(const Fd& pipe, size_t size) {
  auto bytes = support::read_up_to(pipe, size);
  return bytes && bytes->size() == size ? std::move(bytes) : std::nullopt;
}

}  // namespace

void capture(const v1::Process& process, const v1::Sample& sample, const ChunkSink& sink) {
  if (base::is_sanitized()) {
    throw Error("a snapshot cannot be taken under a sanitizer, whose memory it cannot tell from the program's",
                std::errc::not_supported);
  }
  static std::mutex one_at_a_time;
  const std::unique_lock lock(one_at_a_time, std::try_to_lock);
  if (!lock) refuse("another snapshot is being taken; try again in a moment");

  const int64_t room = room_left();
  const auto page_tables = static_cast<int64_t>(base::page_table_bytes());
  admit(room, page_tables);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error::from_errno(errno, "cannot make a pipe for the snapshot");
  const Fd reading(ends[0]);
  Fd writing(ends[1]);
  Description description(process, sample);
  const std::vector<base::Frame> waiting = waiting_threads();
  const WalkOrder order{.pipe = ends[1],
                        .globals = description.globals(),
                        .files = description.files(),
                        .waiting = waiting,
                        .malloc = malloc_link()};
  Copy copy(order, std::move(writing), page_tables, room / 2);
  while (const auto start = read_exactly(reading, sizeof(ChunkHead))) {
    ChunkHead head{};
    start->copy(reinterpret_cast<char*>(&head), sizeof head);
    const auto bytes = read_exactly(reading, head.size);
    if (!bytes) break;
    if (head.kind == ClassHead::kKind) {
      ClassHead found{};
      bytes->copy(reinterpret_cast<char*>(&found), sizeof found);
      description.add_class(static_cast<uint32_t>(found.type), found.vtable, bytes->substr(sizeof found));
      continue;
    }
    if (head.kind == proto::snapshot::ChunkKind::roots) description.note_addresses(*bytes);
    sink(head.kind, *bytes);
    copy.note_progress();
  }
  copy.finish();
  description.finish({.stall = copy.stall(), .added_bytes = copy.peak(), .room_left = room_left}, sink);
}

}  // namespace tern::agent::snapshot
