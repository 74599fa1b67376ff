#include "tern/sched/time.h"

#include <algorithm>

#include "sync/sleeper.h"
#include "tern/sched/sync.h"

namespace tern::sched {
namespace {

void sleep_to(base::Nanos deadline) {
  Caller caller(MayBlock::yes);
  // Short of kForever, so that it counts as a pending timer, and no deadlock is reported.
  Sleeper(caller, WaitReason::sleep, nullptr, std::min(deadline, base::kForever - 1)).sleep(caller);
}

}  // namespace

base::Nanos deadline_after(Duration duration) {
  const base::Nanos now = base::now();
  return now + std::min(duration.nanos(), base::kForever - 1 - now);
}

}  // namespace tern::sched

namespace tern {

void sleep(Duration duration) {
  if (duration.nanos() > 0) sched::sleep_to(sched::deadline_after(duration));
}

void sleep_until(Time time) {
  if (time > Clock::now()) sched::sleep_to(time.time_since_epoch().count());
}

}  // namespace tern
