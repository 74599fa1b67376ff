// Tern's Pool, Map and Vector, alone and in a cache.
#include <tern/tern.h>

#include <array>
#include <charconv>
#include <string_view>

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

struct Entry {
  Ptr<Entry> newer;
  Ptr<Entry> older;
  tern::String key;
  tern::Slice<char> value;
};

// It clears the links, as Go's container/list does. Otherwise a stale pointer to one evicted entry would keep them all.
void unlink(Entry& entry) {
  entry.newer->older = entry.older;
  entry.older->newer = entry.newer;
  entry.newer = entry.older = nullptr;
}

// Evicts the least recently used entry. Low keys are the popular ones.
uint64_t string_cache(Arguments args) {
  const auto capacity = static_cast<size_t>(args[0]);
  Random random;
  const Timed timed;
  tern::Map<tern::String, Ptr<Entry>> entries;
  const Ptr<Entry> ends = tern::make<Entry>();
  ends->newer = ends->older = ends;
  std::array<char, 32> text{'u', 's', 'e', 'r', ':'};
  uint64_t sum = 0;
  for (int64_t i = 0; i < args[1]; ++i) {
    const int64_t id = random.below(1 + random.below(args[0] * 8));
    const std::string_view key(text.data(), std::to_chars(text.begin() + 5, text.end(), id).ptr);
    Ptr<Entry> entry;
    if (const auto found = entries.find(key); found != entries.end()) {
      entry = found->second;
      sum += entry->value.size();
      unlink(*entry);
    } else {
      entry = tern::make<Entry>(nullptr, nullptr, tern::String(key), tern::Slice<char>(64 + id % 256));
      entries[entry->key] = entry;
    }
    entry->newer = ends;
    entry->older = ends->older;
    ends->older->newer = entry;
    ends->older = entry;
    if (entries.size() > capacity) {
      entries.erase(ends->newer->key);
      unlink(*ends->newer);
    }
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
    {"string-cache", "CAPACITY REQUESTS", string_cache},
};

}  // namespace
}  // namespace bench
