// Finding out what goroutines are doing, from a goroutine or a plain thread.
#pragma once

#include <string_view>

#include "tern/sched/internal/inspect.h"
#include "tern/tern.h"

namespace tern::test {

template <typename Visit>
void visit_goroutines(Visit visit) {
  blocking([&] {
    sched::for_each_goroutine(
        [](const sched::GoroutineInfo& goroutine, void* visitor) { (*static_cast<Visit*>(visitor))(goroutine); },
        &visit);
  });
}

// The program's goroutines with a `status` such as "chan send". One that waits counts once it has left its thread.
inline int count_goroutines(std::string_view status) {
  int count = 0;
  visit_goroutines([&](const sched::GoroutineInfo& goroutine) {
    const bool is_parking = goroutine.state == sched::GoroutineState::waiting && goroutine.frames.empty();
    count += !goroutine.is_runtime && !is_parking && goroutine.status() == status ? 1 : 0;
  });
  return count;
}

}  // namespace tern::test
