// What the locks wait with. Not for users.
#pragma once

#include <cstdint>

#include "tern/base/internal/os.h"
#include "tern/sched/internal/wait_queue.h"
#include "tern/sched/time.h"

namespace tern::sched {

enum class WaitReason : uint8_t;

class Semaphore {
 public:
  // Returns false if `deadline` came first. `object` is what reports show the goroutine waiting on.
  bool acquire(WaitReason reason, const void* object, base::Nanos deadline = base::kForever);
  void release(int count = 1);

 private:
  SpinLock lock_;
  int count_ = 0;
  WaitQueue waiters_;
};

base::Nanos deadline_after(Duration duration);

}  // namespace tern::sched
