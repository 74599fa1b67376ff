#include "mark/background.h"

#include <algorithm>
#include <optional>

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
std::atomic<base::Nanos> marking_began{0};
// Odd while helpers should mark. They are only called for a cycle that outlasts one slice.
std::atomic<uint64_t> call{0};
constinit base::Signal call_changed;
int helper_count = 0;

// One marker's use of the CPU in one cycle.
class Shift {
 public:
  explicit Shift(int index) : index_(index), share_(std::clamp(procs * kBackgroundShare - index, 0.0, 1.0)) {}

  // Marks for a slice if it may, and returns whether it could go straight on. If not, it holds no work.
  bool work(Marker& marker) {
    const auto allowed =
        static_cast<base::Nanos>(share_ * static_cast<double>(base::now() - marking_began + kHeadStart));
    const bool in_share = share_ == 1 || charged_ < allowed;
    resting_ = !in_share && host().busy_procs() + busy_plain_threads + index_ >= procs;
    const base::LoggedWork logged(in_share ? base::Work::background_mark : base::Work::idle_mark, !resting_);
    const base::Nanos begin = base::thread_cpu_time();
    const bool more = !resting_ && marker.drain(kSliceWork) >= kSliceWork;
    if (!more) marker.finish();
    const base::Nanos spent = base::thread_cpu_time() - begin;
    (in_share ? cpu_totals.background : cpu_totals.idle) += spent;
    if (in_share) charged_ += spent;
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
  double share_;
  base::Nanos charged_ = 0;
  base::Nanos next_yield_ = 0;
  bool resting_ = false;
};

void help(void* argument) {
  const auto index = static_cast<int>(reinterpret_cast<intptr_t>(argument));
  Marker& marker = Marker::create();
  for (uint64_t answered = 0;;) {
    call_changed.wait([&] { return call % 2 == 1 && call != answered; });
    answered = call;
    Shift shift(index);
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

constinit std::optional<Shift> own_shift;

}  // namespace

void begin_background_marking() {
  procs = host().max_procs();
  marking_began = base::now();
  own_shift.emplace(0);
}

void mark_until_drained(Marker& marker, void (*between_slices)()) {
  for (;;) {
    if (own_shift->work(marker)) {
      call_helpers();
    } else if (work_pool.is_drained()) {
      return;
    } else {
      own_shift->wait([] { return work_pool.is_drained(); });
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
