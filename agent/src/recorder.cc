#include "recorder.h"

#include <absl/time/time.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <mutex>

#include "accounting/census.h"
#include "accounting/container_memory.h"
#include "tern/base/fatal.h"
#include "tern/support/error.h"
#include "tern/support/machine.h"
#include "tern/support/secrets.h"
#include "tern/support/text.h"
#include "unix_listener.h"

namespace tern::agent {
namespace {

namespace fs = std::filesystem;
using proto::Track;

// Apart, so that many short runs do not push out the one that was killed.
constexpr size_t kDeathsKept = 8;
constexpr size_t kExitsKept = 4;

constexpr base::Nanos kCensusInterval = 10 * base::kSecond;
// A census also follows each growth of the resident size by this share, but takes at most 0.5% of a CPU.
constexpr uint64_t kCensusGrowthOneIn = 10;
constexpr base::Nanos kCensusRestPerCost = 200;
// Or 20% while the container is about to be full, since without a late census nothing says what filled it.
constexpr base::Nanos kUrgentCensusRestPerCost = 5;

// While the container would be full within the horizon, samples come this often.
constexpr base::Nanos kUrgentInterval = 100 * base::kMillisecond;
constexpr double kHorizon = 3.0 * base::kSecond;

// The one recording of this process. A program may call exit() without stopping its agent.
std::mutex start_mutex;
std::mutex active_mutex;
const proto::RecordingWriter* active = nullptr;
std::atomic<pid_t> active_pid{0};

void mark_active_exited() {
  if (active_pid != getpid()) return;  // A forked child, which may have inherited the lock as well.
  const std::lock_guard lock(active_mutex);
  if (active != nullptr) active->mark_exited();
}

void set_active(const proto::RecordingWriter* writer) {
  [[maybe_unused]] static const int registered = std::atexit(mark_active_exited);
  const std::lock_guard lock(active_mutex);
  active = writer;
  active_pid = writer != nullptr ? getpid() : 0;
}

fs::path prepare_directory(const std::string& setting, const support::Address& address) {
  if (!setting.empty()) {
    mkdir(setting.c_str(), S_IRWXU);  // Creating the file reports a failure.
    return setting;
  }
  if (address.is_unix()) return fs::absolute(address.path).parent_path();
  const std::string directory = support::default_socket_directory(geteuid());
  prepare_socket_directory(directory);
  return directory;
}

// Touches only this user's recordings of runs that have ended.
void prune(const fs::path& directory) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, ignored)) {
    struct stat status{};
    if (entry.path().extension() != proto::kRecordingSuffix || lstat(entry.path().c_str(), &status) != 0) continue;
    if (S_ISREG(status.st_mode) && status.st_uid == geteuid()) {
      files.emplace_back(entry.last_write_time(ignored), entry.path());
    }
  }
  std::ranges::sort(files, std::greater());
  size_t deaths = 0;
  size_t exits = 0;
  for (const auto& [time, path] : files) {
    const auto state = proto::recording_state(path);
    if ((state == v1::History::DIED && ++deaths > kDeathsKept) ||
        (state == v1::History::EXITED && ++exits > kExitsKept)) {
      unlink(path.c_str());
    }
  }
}

// In a container every run has the same pid, and two may start in one second.
std::string file_name(const v1::Process& process) {
  std::string name = process.name().substr(0, 64);
  std::ranges::replace_if(name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  const std::string when =
      absl::FormatTime("%Y%m%dT%H%M%SZ", absl::FromUnixNanos(base::unix_time()), absl::UTCTimeZone());
  return support::format("%s-%d-%s-%.6s", name.c_str(), process.pid(), when.c_str(), support::random_id().c_str()) +
         std::string(proto::kRecordingSuffix);
}

v1::History identity(const v1::Process& process) {
  v1::History part;
  *part.mutable_process() = process;
  v1::Origin& origin = *part.mutable_origin();
  origin.set_boot_id(support::boot_id());
  origin.set_cgroup(container_directory());
  if (struct stat status{}; stat(origin.cgroup().c_str(), &status) == 0) origin.set_cgroup_inode(status.st_ino);
  return part;
}

}  // namespace

std::unique_ptr<Recorder> Recorder::start(const support::Address& address, const Sampler& sampler) {
  std::string setting = support::environment("TERN_RECORD");
  const std::optional<bool> is_on = support::parse_switch(setting);
  const std::lock_guard lock(start_mutex);
  if (is_on == false || active_pid != 0) return nullptr;
  if (is_on == true) setting.clear();
  try {
    const fs::path directory = prepare_directory(setting, address);
    prune(directory);
    auto recorder = std::make_unique<Recorder>(directory / file_name(sampler.process()), sampler);
    recorder->record();
    return recorder;
  } catch (const std::exception& error) {
    base::print("tern: the flight recorder is off: %s\n",
                support::printable(support::Error::from(error).what()).c_str());
    return nullptr;
  }
}

Recorder::Recorder(const std::string& path, const Sampler& sampler)
    : sampler_(sampler), cursor_(sampler, {}), writer_(path) {
  append(Track::identity, identity(sampler.process()));
  set_active(&writer_);
}

Recorder::~Recorder() {
  try {
    const bool is_short = base::now() - base::start_time() < kCensusInterval;
    if (is_short) {  // It has had no regular census.
      census_cost_ = 0;
      census_resident_ = 0;
    }
    // A preloaded agent stops last. A sample of the memory that the program has just freed would hide how it grew.
    if (is_short || !sampler_.process().preloaded()) record();
  } catch (const std::bad_alloc&) {
    base::print("tern: the flight recorder had no memory for its last sample\n");
  }
  writer_.mark_exited();
  set_active(nullptr);
}

void Recorder::append(Track track, const v1::History& part) {
  const int error = writer_.append(track, part);
  if (error != 0 && !std::exchange(has_warned_, true)) {
    base::print("tern: the flight recorder cannot write, and will keep trying: %s\n", base::error_text(error));
  }
}

void Recorder::record() {
  next_due_ = base::kForever;
  v1::History samples;
  v1::WatchResponse batch;
  // Bounded, in case cycles come faster than the disk takes them.
  for (size_t cycles = 0; cycles < kCycleHistory && cursor_.next(batch);) {
    samples.mutable_samples()->MergeFrom(batch.samples());
    cycles += batch.cycles_size();
    v1::History part;
    part.mutable_cycles()->Swap(batch.mutable_cycles());
    if (!part.cycles().empty()) append(Track::cycles, part);
    if (!cursor_.behind()) break;
  }
  if (samples.samples().empty()) *samples.add_samples() = sampler_.measure();
  append(Track::samples, samples);
  follow_container(*samples.samples().rbegin());
  take_census_if_due(*samples.samples().rbegin());
}

void Recorder::take_census_if_due(const v1::Sample& now) {
  const base::Nanos age = now.uptime_ns() - census_time_;
  const bool has_grown = now.resident_bytes() > census_resident_ + census_resident_ / kCensusGrowthOneIn;
  const base::Nanos rest = base::now() < urgent_until_ ? kUrgentCensusRestPerCost : kCensusRestPerCost;
  if (age < census_cost_ * rest || (age < kCensusInterval && !has_grown)) return;
  const base::Nanos began = base::thread_cpu_time();
  v1::History part;
  *part.add_censuses() = take_census();
  append(Track::censuses, part);
  part.Clear();
  *part.mutable_survival() = sampler_.survival();
  append(Track::survival, part);
  census_cost_ = base::thread_cpu_time() - began;
  census_time_ = now.uptime_ns();
  census_resident_ = now.resident_bytes();
}

void Recorder::follow_container(const v1::Sample& now) {
  const v1::Container& container = now.container();
  const uint64_t charge = container.charge_bytes() - container.cache_bytes();
  if (container.limit_bytes() != 0 && charge_time_ != 0 && charge > charge_) {
    const double rate = static_cast<double>(charge - charge_) / static_cast<double>(now.uptime_ns() - charge_time_ + 1);
    if (static_cast<double>(charge) + rate * kHorizon >= static_cast<double>(container.limit_bytes())) {
      urgent_until_ = base::now() + base::kSecond;
    }
  }
  if (base::now() < urgent_until_) next_due_ = base::now() + kUrgentInterval;
  charge_ = charge;
  charge_time_ = now.uptime_ns();
}

}  // namespace tern::agent
