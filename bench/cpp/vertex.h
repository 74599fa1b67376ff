#pragma once

#include <array>
#include <cstdint>

#include "policy.h"

namespace bench {

struct Vertex {
  std::array<Ref<Vertex>, 3> edges;
  uint64_t id;
};

}  // namespace bench
