// What the policies without a collector have in common.
#pragma once

#include "policy/threads.h"

namespace bench {

template <typename T>
using Array = std::vector<T>;

inline constexpr bool kCollected = false;

inline void host(const std::function<void()>& work) { work(); }

inline void parallel(int64_t workers, const std::function<void(int64_t)>& work) { on_threads(workers, work); }

template <typename Call>
auto blocking(Call call) {
  return call();
}

// The kernel sees to that.
inline void offer_turn() {}

}  // namespace bench
