#include "profile/profiler.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "accounting/site_tracker.h"
#include "malloc_link.h"
#include "profile/go_trace.h"
#include "profile/profile.h"
#include "tern/base/cpu_sampler.h"
#include "tern/base/process.h"
#include "tern/heap/sampling.h"
#include "tern/sched/goroutine.h"
#include "tern/sched/internal/inspect.h"
#include "tern/sched/internal/profiling.h"
#include "tern/support/error.h"
#include "tern/support/text.h"

namespace tern::agent {
namespace {

using support::Error;

constexpr base::Nanos kStep = 50 * base::kMillisecond;
constexpr base::Nanos kCpuPeriod = 10 * base::kMillisecond;
// While a timed profile has them on. A sample takes microseconds.
constexpr int64_t kBorrowedBlockRate = 100 * base::kMicrosecond;
constexpr int64_t kBorrowedMutexFraction = 1;
// Listing more would take up much of a short trace.
constexpr size_t kMostGoroutinesListed = 100'000;

struct ScratchTable : base::StackTable {
  ~ScratchTable() { clear(); }
};

// A goroutine's Labels get a record of their own, whose address tags its stack. That leaves CpuSampler its bit.
uint64_t tag_for_labels(base::StackTable& table, std::string_view labels) {
  return labels.empty() ? 0 : reinterpret_cast<uintptr_t>(&table.intern({}, labels));
}

uint64_t tag_for_running_labels(base::StackTable& table) {
  std::array<char, sched::kMaxLabelText> buffer;
  return tag_for_labels(table, sched::running_labels(buffer));
}

std::string_view labels_of(const base::StackRecord& stack) {
  const uintptr_t address = stack.tag() & ~uint64_t{base::CpuSampler::kGoroutine};
  return address != 0 ? reinterpret_cast<const base::StackRecord*>(address)->label() : std::string_view();
}

std::unique_lock<std::mutex> exclusive(std::mutex& mutex, const std::string& what) {
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) throw Error(what + " is being taken already; try again when it ends", std::errc::device_or_resource_busy);
  return lock;
}

// Turns a profile on for as long as any recording needs it, unless the program has done so.
class BorrowedRate {
 public:
  BorrowedRate(sched::WaitProfile& profile, int64_t rate) : profile_(profile), rate_(rate) {
    const std::lock_guard lock(mutex);
    borrowed_ = borrowers() > 0 || profile_.rate == 0;
    if (borrowed_ && borrowers()++ == 0) profile_.set_rate(rate_);
  }
  ~BorrowedRate() {
    const std::lock_guard lock(mutex);
    if (borrowed_ && --borrowers() == 0 && profile_.rate == rate_) profile_.set_rate(0);
  }
  BorrowedRate(const BorrowedRate&) = delete;
  BorrowedRate& operator=(const BorrowedRate&) = delete;

 private:
  int& borrowers() const {
    static int counts[2];
    return counts[&profile_ == &sched::mutex_profile ? 1 : 0];
  }

  static inline std::mutex mutex;
  sched::WaitProfile& profile_;
  int64_t rate_;
  bool borrowed_;
};

Profile heap_profile(ProfileKind kind) {
  Profile profile{.kind = kind,
                  .types = {{"alloc_objects", "count"},
                            {"alloc_space", "bytes"},
                            {"inuse_objects", "count"},
                            {"inuse_space", "bytes"}},
                  .period_type = {"space", "bytes"},
                  .period = static_cast<int64_t>(heap::sample_rate()),
                  .hide = Hide::all_of_tern};
  heap::for_each_heap_site([&](const heap::HeapSite& site) {
    const auto size = static_cast<double>(site.size);
    profile.samples.push_back({&site.stack,
                               {std::llround(site.allocated), std::llround(site.allocated * size),
                                std::llround(site.in_use), std::llround(site.in_use * size)},
                               "type",
                               std::max<int64_t>(site.size, 1)});
  });
  if (profile.period == 0) profile.notes.emplace_back("heap sampling is off; see GODEBUG=memprofilerate");
  if (malloc_link() == nullptr) {
    profile.notes.emplace_back("only managed memory is in the profile; link tern::malloc to see malloc and new too");
  }
  return profile;
}

Profile wait_profile(ProfileKind kind) {
  const bool is_block = kind == ProfileKind::block;
  const sched::WaitProfile& waits = is_block ? sched::block_profile : sched::mutex_profile;
  Profile profile{.kind = kind,
                  .types = {{"contentions", "count"}, {"delay", "nanoseconds"}},
                  .period_type = {"contentions", "count"},
                  .period = 1,
                  .hide = Hide::runtime};
  waits.stacks.for_each([&](const base::StackRecord& record) {
    constexpr int64_t kOne = sched::WaitProfile::kCountsPerWait;
    if (record.counters[0] == 0) return;
    profile.samples.push_back({&record, {(record.counters[0] + kOne / 2) / kOne, record.counters[1]}});
  });
  if (waits.rate == 0) {
    profile.notes.push_back(support::format("the %s profile is off; ask for some seconds of it, or call tern::%s()",
                                            profile_name(kind),
                                            is_block ? "set_block_profile_rate" : "set_mutex_profile_fraction"));
  }
  return profile;
}

// A visit may not call malloc, since the goroutine that it holds may have been stopped there.
std::vector<GoroutineEntry> list_goroutines(base::StackTable& stacks) {
  struct Listing {
    base::StackTable& stacks;
    std::vector<GoroutineEntry> entries{};
  } listing{stacks};
  constexpr size_t kSpare = 4096;  // For those that start meanwhile.
  listing.entries.reserve(2 * num_goroutines() + kSpare);
  const auto visit = [](const sched::GoroutineInfo& goroutine, void* argument) {
    auto& [table, entries] = *static_cast<Listing*>(argument);
    if (goroutine.is_runtime || entries.size() == entries.capacity()) return;
    entries.push_back({goroutine.id, goroutine.parent_id, goroutine.spawn_site, goroutine.status(), goroutine.pinned,
                       &table.intern(goroutine.frames, goroutine.name, tag_for_labels(table, goroutine.labels))});
  };
  sched::for_each_goroutine(visit, &listing);
  // One that started during the walk was seen twice.
  std::ranges::sort(listing.entries, {}, &GoroutineEntry::id);
  listing.entries.erase(std::ranges::unique(listing.entries, {}, &GoroutineEntry::id).begin(), listing.entries.end());
  return std::move(listing.entries);
}

Profile goroutine_profile(base::StackTable& stacks) {
  Profile profile{.kind = ProfileKind::goroutine,
                  .types = {{"goroutine", "count"}},
                  .period_type = {"goroutine", "count"},
                  .period = 1,
                  .hide = Hide::runtime};
  std::unordered_map<const base::StackRecord*, int64_t> counts;
  for (const GoroutineEntry& goroutine : list_goroutines(stacks)) ++counts[goroutine.stack];
  for (const auto& [stack, count] : counts) {
    profile.samples.push_back(
        {.stack = stack, .values = {count}, .label_key = "goroutine", .user_labels = labels_of(*stack)});
  }
  return profile;
}

Profile snapshot(ProfileKind kind, base::StackTable& scratch) {
  if (kind == ProfileKind::goroutine) return goroutine_profile(scratch);
  return kind == ProfileKind::heap || kind == ProfileKind::allocs ? heap_profile(kind) : wait_profile(kind);
}

Profile change_over_time(ProfileKind kind, base::StackTable& scratch, const Rest& rest) {
  std::optional<BorrowedRate> borrowed;
  if (kind == ProfileKind::block) borrowed.emplace(sched::block_profile, kBorrowedBlockRate);
  if (kind == ProfileKind::mutex) borrowed.emplace(sched::mutex_profile, kBorrowedMutexFraction);
  const Profile before = snapshot(kind, scratch);
  while (rest(kStep)) continue;
  Profile change = snapshot(kind, scratch);
  change.duration = change.unix_time - before.unix_time;

  std::unordered_map<const base::StackRecord*, size_t> places;
  for (size_t i = 0; i < change.samples.size(); ++i) places[change.samples[i].stack] = i;
  for (const Profile::Sample& old : before.samples) {
    const auto [place, is_gone] = places.try_emplace(old.stack, change.samples.size());
    if (is_gone) change.samples.emplace_back(old).values = {};
    auto& values = change.samples[place->second].values;
    std::ranges::transform(values, old.values, values.begin(), std::minus());
  }
  std::erase_if(change.samples,
                [](const Profile::Sample& sample) { return sample.values == decltype(sample.values){}; });
  return change;
}

Profile cpu_profile(base::StackTable& stacks, const Rest& rest) {
  static std::mutex mutex;
  const auto lock = exclusive(mutex, "a CPU profile");
  if (!base::CpuSampler::is_possible()) {
    throw Error("the program handles SIGPROF itself, which a CPU profile needs; use perf, or its own profiler",
                std::errc::not_supported);
  }
  Profile profile{.kind = ProfileKind::cpu,
                  .types = {{"samples", "count"}, {"cpu", "nanoseconds"}},
                  .period_type = {"cpu", "nanoseconds"},
                  .period = kCpuPeriod,
                  .hide = Hide::nothing};
  const base::Nanos began = base::now();
  base::Nanos used = -base::process_cpu_time();
  {
    base::CpuSampler sampler(stacks, kCpuPeriod, sched::running_goroutine_name, tag_for_running_labels);
    do {
      sampler.follow_threads();
    } while (rest(kStep));
  }
  used += base::process_cpu_time();
  profile.duration = base::now() - began;

  base::Nanos missed = used;
  stacks.for_each([&](const base::StackRecord& record) {
    const int64_t periods = record.counters[0];
    const char* const key = (record.tag() & base::CpuSampler::kGoroutine) != 0 ? "goroutine" : "thread";
    if (periods == 0) return;
    profile.samples.push_back({.stack = &record,
                               .values = {periods, periods * kCpuPeriod},
                               .label_key = key,
                               .user_labels = labels_of(record)});
    missed -= periods * kCpuPeriod;
  });
  if (missed > used / 10 + 10 * kCpuPeriod) {
    profile.notes.push_back(std::to_string(100 * missed / used) +
                            "% of the CPU time is missing: it was in threads that were short-lived or block SIGPROF");
  }
  return profile;
}

std::mutex event_log_mutex;

ProfileFile trace(const Rest& rest) {
  const auto lock = exclusive(event_log_mutex, "a trace");
  const base::Nanos began = base::now();
  base::EventLog log;
  if (num_goroutines() <= kMostGoroutinesListed) sched::log_existing_goroutines();
  while (rest(kStep) && !log.is_full()) continue;
  const std::span events = log.close();
  ProfileFile file{to_go_trace(events, began, max_procs())};
  if (log.is_full()) {
    const base::Nanos length = (events.back().time - began) / base::kMillisecond * base::kMillisecond;
    file.notes.push_back(support::format("the trace ends after %s, at its limit of %zu events",
                                         support::format_duration(length).c_str(), events.size()));
  }
  return file;
}

}  // namespace

std::vector<base::Nanos> scheduling_latencies(const Rest& rest) {
  using base::EventKind;
  const auto lock = exclusive(event_log_mutex, "a trace");
  base::EventLog log;
  while (rest(kStep) && !log.is_full()) continue;
  std::unordered_map<uint64_t, base::Nanos> runnable_since;
  std::vector<base::Nanos> waits;
  for (const base::Event& event : log.close()) {
    if (event.kind == EventKind::go_create || event.kind == EventKind::go_unblock ||
        event.kind == EventKind::go_yield) {
      runnable_since[event.subject] = event.time;
    } else if (event.kind == EventKind::go_run) {
      if (const auto since = runnable_since.extract(event.subject)) waits.push_back(event.time - since.mapped());
    }
  }
  std::ranges::sort(waits);
  return waits;
}

ProfileFile run_profiler(const ProfileOrder& order, const Rest& rest) {
  const auto [kind, timed, debug] = order;
  if (!timed && (kind == ProfileKind::cpu || kind == ProfileKind::trace)) {
    throw Error("a CPU profile or a trace needs a length of time");
  }
  if (debug < 0 || (timed && debug != 0)) throw Error("debug is 0, 1 or 2, and cannot go with a length of time");
  if (kind == ProfileKind::trace) return trace(rest);

  const auto scratch = std::make_unique<ScratchTable>();
  if (kind == ProfileKind::goroutine && debug >= 2) return {to_dump(list_goroutines(*scratch))};
  Profile profile = kind == ProfileKind::cpu ? cpu_profile(*scratch, rest)
                    : timed                  ? change_over_time(kind, *scratch, rest)
                                             : snapshot(kind, *scratch);
  // The text has whole samples of one rate, and at the usual one a finely sampled site would round to none.
  const bool is_heap = kind == ProfileKind::heap || kind == ProfileKind::allocs;
  if (debug != 0 && is_heap && profile.period == heap::kDefaultSampleRate) profile.period = kFinestSampleRate;
  return {debug != 0 ? to_text(profile) : to_pprof(profile), profile.notes};
}

}  // namespace tern::agent
