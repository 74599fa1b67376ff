#include "mark/background.h"

#include <algorithm>

#include "tern/base/event_log.h"
#include "tern/base/limits.h"
#include "tern/gc/internal/host.h"
#include "tern/gc/internal/pacer/goals.h"

namespace tern::gc {
namespace {

// A few hundred microseconds of marking.
constexpr int64_t kSliceWork = 512 << 10;
// A marker with a fractional share may run this far ahead of it, so that a short cycle needs no rest at all.
constexpr base::Nanos kHeadStart = base::kMillisecond;
constexpr base::Nanos kRest = 500 * base::kMicrosecond;

std::atomic<int> procs{1};
// Odd while helpers should mark. They are only called for a cycle that outlasts one slice.
std::atomic<uint64_t> call{0};
constinit base::Signal call_changed;
int helper_count = 0;

// One marker's use of the CPU.
class Shift {
 public:
  constexpr explicit Shift(int index) : index_(index) {}

  // What the last cycle took beyond its share is still owed, or short ones in a row would take a whole processor.
  void begin() {
    share_ = std::clamp(procs * kBackgroundShare - index_, 0.0, 1.0);
    paid_for_at_ = std::max(paid_for_at_, base::now());
    resting_ = false;
  }

  // Marks for a slice if it may, and returns whether it could go straight on. If not, it holds no work.
  bool work(Marker& marker) {
    const bool in_share = share_ == 1 || (share_ > 0 && paid_for_at_ < base::now() + kHeadStart);
    resting_ = !in_share && host().busy_procs() + busy_plain_threads + index_ >= procs;
    const base::LoggedWork logged(in_share ? base::Work::background_mark : base::Work::idle_mark, !resting_);
    const base::Nanos begin = base::thread_cpu_time();
    const bool more = !resting_ && marker.drain(kSliceWork) >= kSliceWork;
    if (!more) marker.finish();
    const base::Nanos spent = base::thread_cpu_time() - begin;
    (in_share ? cpu_totals.background : cpu_totals.idle) += spent;
    if (in_share) paid_for_at_ += static_cast<base::Nanos>(static_cast<double>(spent) / share_);
    if (more) give_way();
    return more;
  }

  // Waits until there may be something to do, or `done()`.
  template <typename Done>
  void wait(Done done) const {
    work_pool.changed.wait([&] { return done() || (!resting_ && work_pool.has_work()); }, base::now() + kRest);
  }

 private:
  // Or a thread that has just woken waits behind this one for the rest of the kernel's time slice. On a busy machine
  // each yield forfeits a whole turn, so a long one earns some time without another.
  void give_way() {
    const base::Nanos begin = base::now();
    if (begin < next_yield_) return;
    base::yield_cpu();
    const base::Nanos end = base::now();
    next_yield_ = end + static_cast<base::Nanos>(static_cast<double>(end - begin) * kBackgroundShare);
  }

  int index_;
  double share_ = 0;
  base::Nanos paid_for_at_ = 0;  // When its share will have covered what it has used.
  base::Nanos next_yield_ = 0;
  bool resting_ = false;
};

void help(void* argument) {
  const auto index = static_cast<int>(reinterpret_cast<intptr_t>(argument));
  Marker& marker = Marker::create();
  Shift shift(index);
  for (uint64_t answered = 0;;) {
    call_changed.wait([&] { return call % 2 == 1 && call != answered; });
    answered = call;
    shift.begin();
    while (call == answered && answered % 2 == 1 && index < procs) {
      if (!shift.work(marker)) shift.wait([&] { return call != answered; });
    }
    marker.finish();
  }
}

void call_helpers() {
  if (call % 2 == 1) return;
  // If a thread cannot be had, marking goes on with fewer.
  for (const int wanted = std::min(procs.load(), base::available_cpus()) - 1; helper_count < wanted; ++helper_count) {
    if (base::start_runtime_thread("tern-marker", help, reinterpret_cast<void*>(intptr_t{helper_count + 1})) != 0)
      break;
  }
  host().set_marker_procs(static_cast<int>(procs * kBackgroundShare));
  ++call;
  call_changed.notify_all();
}

constinit Shift own_shift(0);

}  // namespace

void begin_background_marking() {
  procs = host().max_procs();
  own_shift.begin();
}

void mark_until_drained(Marker& marker, void (*between_slices)()) {
  for (;;) {
    if (own_shift.work(marker)) {
      call_helpers();
    } else if (work_pool.is_drained()) {
      return;
    } else {
      own_shift.wait([] { return work_pool.is_drained(); });
    }
    between_slices();
  }
}

void end_background_marking() {
  if (call % 2 == 0) return;
  ++call;
  host().set_marker_procs(0);
}

}  // namespace tern::gc
