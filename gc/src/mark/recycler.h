#pragma once

#include <new>

#include "tern/base/internal/os.h"
#include "tern/base/lock.h"

namespace tern::gc {

// Hands out Ts that come straight from the OS, since a handshake may not call malloc. T has a member `T* next`.
template <typename T, size_t kBatch = 64>
class Recycler {
 public:
  T* take() {
    const base::LockGuard guard(lock_);
    if (T* used = free_) {
      free_ = used->next;
      return new (used) T;
    }
    if (fresh_left_ == 0) {
      fresh_ = static_cast<T*>(base::map_zeroed(kBatch * sizeof(T)));
      fresh_left_ = kBatch;
    }
    --fresh_left_;
    return new (fresh_++) T;
  }

  void give(T* item) {
    const base::LockGuard guard(lock_);
    item->next = free_;
    free_ = item;
  }

 private:
  base::Lock lock_;
  T* free_ TERN_GUARDED_BY(lock_) = nullptr;
  T* fresh_ TERN_GUARDED_BY(lock_) = nullptr;
  size_t fresh_left_ TERN_GUARDED_BY(lock_) = 0;
};

}  // namespace tern::gc
