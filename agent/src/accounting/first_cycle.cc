#include "accounting/first_cycle.h"

#include <utility>

#include "resources.h"
#include "tern/base/nanos.h"
#include "tern/gc/control.h"

namespace tern::agent {

void FirstCycle::start_if_due(const v1::Sample& sample) {
  // No rise is called a leak any sooner.
  constexpr base::Nanos kDue = 65 * base::kSecond;
  const bool has_allocated = std::exchange(allocated_, sample.total_alloc_bytes()) != sample.total_alloc_bytes();
  if (sample.num_gc() != 0 || sample.gc_percent() < 0 || sample.uptime_ns() < kDue || !has_allocated ||
      thread_.joinable())
    return;
  check_room_for_first_cycle();
  thread_ = std::jthread(collect);
}

}  // namespace tern::agent
