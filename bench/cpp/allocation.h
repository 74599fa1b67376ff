// The loop of the allocation workloads.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>

#include "policy.h"
#include "workload.h"

namespace bench {

template <size_t Size>
struct Buffer {
  using PointerFree = void;
  uint64_t value;
  std::array<uint64_t, Size / 8 - 1> rest;
};

// Each object lives until the 16th after it is made, so that no compiler can leave the allocation out.
template <typename T>
uint64_t allocate(int64_t count) {
  constexpr int64_t kKept = 16;
  std::array<Ref<T>, kKept> recent;
  for (Ref<T>& slot : recent) slot = make<T>();
  uint64_t sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    Ref<T>& slot = recent[i & (kKept - 1)];
    sum += slot->value;
    slot = make<T>();
    slot->value = i;
  }
  return sum;
}

// Calls `body.operator()<Size>()` for the Size that equals `size`.
template <typename Body>
uint64_t with_size(int64_t size, Body body) {
  switch (size) {
    case 16:
      return body.template operator()<16>();
    case 128:
      return body.template operator()<128>();
    case 1024:
      return body.template operator()<1024>();
    case 32768:
      return body.template operator()<32768>();
    case 1048576:
      return body.template operator()<1048576>();
    default:
      throw std::invalid_argument("the size must be 16, 128, 1024, 32768 or 1048576");
  }
}

}  // namespace bench
