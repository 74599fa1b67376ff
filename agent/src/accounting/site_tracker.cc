#include "accounting/site_tracker.h"

#include <algorithm>

#include "malloc_link.h"

namespace tern::agent {
namespace {

// At two microseconds each, a thousandth of a CPU.
constexpr double kWalksPerSecond = 500;
// The distance follows a burst at once, and comes back over ten seconds, so that a load that pulses stays cheap.
constexpr double kSlowestFall = 0.75;
// Every second tick, unless that would take over a thousandth of a CPU.
constexpr base::Nanos kBetweenReadings = 1500 * base::kMillisecond;
constexpr base::Nanos kRestPerCost = 1000;
// A thread's first few frames are libc's and the runtime's.
constexpr size_t kOutermostFrames = 8;

}  // namespace

size_t next_fine_rate(size_t current, uint64_t walks, base::Nanos interval) {
  const double allowed = kWalksPerSecond * static_cast<double>(std::max(interval, base::kSecond)) / base::kSecond;
  const double wanted = static_cast<double>(current) * std::max(static_cast<double>(walks) / allowed, kSlowestFall);
  return static_cast<size_t>(std::clamp<double>(wanted, kFinestSampleRate, heap::kDefaultSampleRate));
}

SiteTracker::SiteTracker(uintptr_t own_frame) : own_frame_(own_frame) { tick(); }

SiteTracker::~SiteTracker() { heap::set_fine_sample_rate(0); }

void SiteTracker::tick() {
  const std::lock_guard lock(mutex_);
  const base::Nanos now = base::now();
  log_.note_rate(now, heap::small_site_sample_rate());
  const uint64_t walks = heap::sampling_walks();
  fine_rate_ = next_fine_rate(fine_rate_, walks - std::exchange(walks_, walks), now - std::exchange(ticked_, now));
  // A rate that the program or GODEBUG chose is kept to exactly.
  heap::set_fine_sample_rate(heap::sample_rate() == heap::kDefaultSampleRate ? fine_rate_ : 0);
  if (now < next_reading_) return;
  const base::Nanos began = base::thread_cpu_time();
  log_.add(read());
  next_reading_ = now + std::max(kBetweenReadings, (base::thread_cpu_time() - began) * kRestPerCost);
}

HeapReading SiteTracker::read() const {
  HeapReading reading{.time = 0, .samples = {}, .padding = heap::sampling_padding()};
  heap::for_each_live_sample([&](const heap::LiveSample& sample) {
    const std::span frames = sample.stack->frames();
    if (std::ranges::count(frames.last(std::min(frames.size(), kOutermostFrames)), own_frame_) == 0)
      reading.samples.push_back(sample);
  });
  reading.time = base::now();
  return reading;
}

v1::Survival SiteTracker::report() const {
  const std::lock_guard lock(mutex_);
  // First, so that the samples have been judged at least this late.
  const heap::ReviewTimes reviews = heap::last_reviews();
  v1::Survival survival = log_.report(read(), base::start_time());
  if (reviews.any != 0) survival.set_judged_ns(reviews.any - base::start_time());
  if (reviews.full != 0) survival.set_fully_judged_ns(reviews.full - base::start_time());
  survival.set_has_malloc(malloc_link() != nullptr);
  return survival;
}

size_t SiteTracker::kept_bytes() const {
  const std::lock_guard lock(mutex_);
  return log_.kept_bytes() + heap::sampling_padding();
}

}  // namespace tern::agent
