// Reference counting.
#pragma once

#include <memory>
#include <utility>

#include "policy/uncollected.h"

namespace bench {

template <typename T>
using Ref = std::shared_ptr<T>;

template <typename T, typename... Args>
Ref<T> make(Args&&... args) {
  return std::make_shared<T>(std::forward<Args>(args)...);
}

}  // namespace bench
