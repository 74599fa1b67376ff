// One owner for each object, which comes down to malloc and free.
#pragma once

#include <memory>
#include <utility>

#include "policy/uncollected.h"

namespace bench {

template <typename T>
using Ref = std::unique_ptr<T>;

template <typename T, typename... Args>
Ref<T> make(Args&&... args) {
  return std::make_unique<T>(std::forward<Args>(args)...);
}

}  // namespace bench
