// Tern's Pool, Map and Vector.
#include <tern/tern.h>

#include "allocation.h"
#include "workload.h"

namespace bench {
namespace {

using tern::Ptr;
using IntegerMap = tern::Map<uint64_t, uint64_t>;

uint64_t pool(Arguments args) {
  tern::Pool<Buffer<1024>> buffers;
  const Timed timed;
  uint64_t sum = 0;
  for (int64_t i = 0; i < args[0]; ++i) {
    const Ptr<Buffer<1024>> buffer = buffers.get();
    buffer->value = i;
    sum += buffer->value;
    buffers.put(buffer);
  }
  return sum;
}

IntegerMap filled_map(int64_t size) {
  IntegerMap map;
  for (int64_t i = 0; i < size; ++i) map[mix(i)] = i;
  return map;
}

uint64_t map_insert(Arguments args) {
  const Timed timed;
  uint64_t sum = 0;
  for (int64_t round = 0; round < args[1]; ++round) sum += filled_map(args[0]).size();
  return sum;
}

template <bool Present>
uint64_t map_find(Arguments args) {
  const int64_t size = args[0];
  const int64_t first = Present ? 0 : size;
  const IntegerMap map = filled_map(size);
  const Timed timed;
  uint64_t sum = 0;
  for (int64_t round = 0; round < args[1]; ++round) {
    for (int64_t i = first; i < first + size; ++i) {
      const auto found = map.find(mix(i));
      sum += found != map.end() ? found->second : 1;
    }
  }
  return sum;
}

uint64_t map_erase(Arguments args) {
  const int64_t size = args[0];
  uint64_t sum = 0;
  for (int64_t round = 0; round < args[1]; ++round) {
    IntegerMap map = filled_map(size);
    const Timed timed;
    for (int64_t i = 0; i < size; ++i) {
      map.erase(mix(i));
      sum += map.size();
    }
  }
  return sum;
}

uint64_t vector_append(Arguments args) {
  const int64_t size = args[0];
  const Timed timed;
  uint64_t sum = 0;
  for (int64_t round = 0; round < args[1]; ++round) {
    tern::Vector<uint64_t> numbers;
    for (int64_t i = 0; i < size; ++i) numbers.push_back(i);
    sum += numbers[round % size] + numbers.size();
  }
  return sum;
}

const Register kWorkloads{
    {"pool", "COUNT", pool},
    {"map-insert", "SIZE ROUNDS", map_insert},
    {"map-hit", "SIZE ROUNDS", map_find<true>},
    {"map-miss", "SIZE ROUNDS", map_find<false>},
    {"map-erase", "SIZE ROUNDS", map_erase},
    {"vector-append", "SIZE ROUNDS", vector_append},
};

}  // namespace
}  // namespace bench
