// A weighted semaphore, as in golang.org/x/sync/semaphore.
#pragma once

#include <cstdint>
#include <utility>

#include "tern/fwd.h"
#include "tern/sched/context.h"
#include "tern/sched/internal/wait_queue.h"
#include "tern/sched/result.h"

namespace tern {
namespace sched {
class WakeList;
}

// Shares out `capacity` units of something, first come first served: a heavy waiter holds back lighter ones behind it,
// so it cannot starve. Every method may be called from any goroutine or thread. A negative capacity or weight throws
// std::invalid_argument.
class Semaphore {
 public:
  class Permit;

  // All the units are free at first.
  explicit Semaphore(int64_t capacity);
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;

  // Takes `weight` units, or none and fails: with the context's error, even if units are free, or with
  // Error::exceeds_capacity.
  Result<void> acquire(const Context& context, int64_t weight = 1);
  // Throws std::system_error if the weight exceeds the capacity.
  void acquire(int64_t weight = 1) { acquire(Context(), weight).value(); }
  // As acquire, and the permit releases the units.
  Result<Permit> hold(const Context& context = {}, int64_t weight = 1);
  // Fails if acquire would wait or fail.
  [[nodiscard]] bool try_acquire(int64_t weight = 1);

  // Throws std::logic_error, and changes nothing, if fewer units are taken.
  void release(int64_t weight = 1);

 private:
  bool take_if_first(int64_t weight);
  void admit_waiters(sched::WakeList& woken);

  const int64_t capacity_;
  sched::SpinLock lock_;
  int64_t free_;
  sched::WaitQueue waiters_;
};

// Releases its units when it is destroyed. It may be moved to another goroutine.
class Semaphore::Permit {
 public:
  Permit(Permit&& other) noexcept : owner_(std::exchange(other.owner_, nullptr)), weight_(other.weight_) {}
  Permit& operator=(Permit other) noexcept {
    std::swap(owner_, other.owner_);
    std::swap(weight_, other.weight_);
    return *this;
  }
  ~Permit() {
    if (owner_ != nullptr) owner_->release(weight_);
  }

 private:
  friend class Semaphore;

  Permit(Semaphore* owner, int64_t weight) : owner_(owner), weight_(weight) {}

  Semaphore* owner_;
  int64_t weight_;
};

}  // namespace tern
