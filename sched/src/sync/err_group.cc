#include "tern/sched/err_group.h"

#include <stdexcept>

namespace tern {

ErrGroup::~ErrGroup() {
  context_.cancel();
  tasks_.wait();
}

void ErrGroup::set_limit(int64_t count) {
  if (count == 0) throw std::invalid_argument("errgroup: no task could run with a limit of zero; for no limit pass -1");
  if (places_ != 0) throw std::logic_error("errgroup: set_limit was called while tasks run");
  limit_.reset();
  if (count > 0) limit_.emplace(count);
}

// A place counts in `tasks_` from before the wait for it. Otherwise wait() could return between one task's end and the
// start of the one that takes its place.
bool ErrGroup::enter(WhenFull when_full) {
  if (limit_ && when_full == WhenFull::refuse && !limit_->try_acquire()) return false;
  tasks_.add(1);
  ++places_;
  if (limit_ && when_full == WhenFull::wait) limit_->acquire();
  return true;
}

void ErrGroup::leave() {
  if (limit_) limit_->release();
  --places_;
  tasks_.done();
}

void ErrGroup::check(std::error_code error) {
  if (error) fail(std::make_exception_ptr(std::system_error(error)), error);
}

void ErrGroup::fail(std::exception_ptr failure, std::error_code cause) {
  if (has_failed_.exchange(true)) return;
  failure_ = std::move(failure);
  context_.cancel(cause);
}

void ErrGroup::wait() {
  tasks_.wait();
  context_.cancel();
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace tern
