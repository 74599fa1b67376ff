#include "accounting/goroutine_census.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "accounting/frame_places.h"
#include "tern/base/internal/os.h"
#include "tern/sched/internal/inspect.h"

namespace tern::agent {
namespace {

// Below what the judge warns of, so that it has the lines by then.
constexpr size_t kUnusual = 16;
// Or by this share, in a service that has many.
constexpr size_t kGrowthOneIn = 32;
// At most a thousandth of a CPU.
constexpr base::Nanos kBetweenCounts = 4 * base::kSecond;
constexpr base::Nanos kRestPerCost = 1000;
// What is left of a line's gain at the next count.
constexpr double kFading = 0.75;
constexpr size_t kFrames = 16;
constexpr size_t kMostStacks = 1024;
constexpr size_t kReported = 16;

// Those that are neither idle nor have a processor. Some may only be waiting for one.
size_t threads_without_processor(const sched::SchedulerStats& stats) {
  return std::max(stats.threads - stats.idle_threads - stats.busy_procs, 0);
}

}  // namespace

void GoroutineCensus::tick() {
  const sched::SchedulerStats stats = sched::scheduler_stats();
  counted_ = std::min(counted_, stats.goroutines);
  const bool has_grown = stats.goroutines >= counted_ + std::max(kUnusual, counted_ / kGrowthOneIn);
  if (base::now() < next_count_ || (!has_grown && threads_without_processor(stats) < kUnusual)) return;

  const base::Nanos began = base::thread_cpu_time();
  struct Count {
    std::map<uintptr_t, Spawner> spawners;
    std::map<Stack, size_t> blockers;
    size_t blocked = 0;
  } count;
  sched::for_each_goroutine(
      [](const sched::GoroutineInfo& goroutine, void* argument) {
        if (goroutine.is_runtime) return;
        auto& [spawners, blockers, blocked] = *static_cast<Count*>(argument);
        ++spawners[goroutine.spawn_site].goroutines;
        const bool keeps_thread = goroutine.pinned && goroutine.state == sched::GoroutineState::waiting;
        if (goroutine.state != sched::GoroutineState::syscall && !keeps_thread) return;
        ++blocked;
        const auto frames = goroutine.frames.first(std::min(goroutine.frames.size(), kFrames));
        if (blockers.size() < kMostStacks) ++blockers[{frames.begin(), frames.end()}];
      },
      &count);
  counted_ = stats.goroutines;
  next_count_ = base::now() + std::max(kBetweenCounts, (base::thread_cpu_time() - began) * kRestPerCost);

  const std::lock_guard lock(mutex_);
  for (auto& [site, now] : count.spawners) {
    const Spawner before = spawners_[site];
    now.gained = kFading * before.gained + static_cast<double>(now.goroutines) - static_cast<double>(before.goroutines);
  }
  spawners_ = std::move(count.spawners);
  blockers_ = std::move(count.blockers);
  blocked_ = count.blocked;
}

size_t GoroutineCensus::blocked_threads() const {
  const size_t at_most = threads_without_processor(sched::scheduler_stats());
  const std::lock_guard lock(mutex_);
  return at_most < kUnusual ? at_most : std::min(at_most, blocked_);
}

void GoroutineCensus::report(v1::Survival& survival) const {
  const std::lock_guard lock(mutex_);
  if (spawners_.empty()) return;
  FramePlaces places(*survival.mutable_modules());
  using Rows = std::vector<std::pair<int64_t, std::span<const uintptr_t>>>;
  const auto list = [&](Rows rows, google::protobuf::RepeatedPtrField<v1::Census::Entry>& entries) {
    std::ranges::sort(rows, std::greater(), &Rows::value_type::first);
    for (const auto& [count, frames] : std::span(rows).first(std::min(rows.size(), kReported))) {
      if (count <= 0) break;
      v1::Census::Entry& entry = *entries.Add();
      entry.set_objects(count);
      places.add(frames, entry);
    }
  };
  Rows spawners;
  for (const auto& [site, spawner] : spawners_)
    spawners.emplace_back(std::llround(spawner.gained), std::span(&site, 1));
  list(std::move(spawners), *survival.mutable_spawn_sites());
  Rows blockers;
  for (const auto& [stack, count] : blockers_) blockers.emplace_back(count, stack);
  list(std::move(blockers), *survival.mutable_blocked_sites());
}

}  // namespace tern::agent
