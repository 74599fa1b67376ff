// A cache with text keys, which evicts the least recently used entry.
#include <tern/tern.h>

#include <array>
#include <charconv>
#include <string_view>

#include "workload.h"

namespace bench {
namespace {

using tern::Ptr;

struct Entry {
  Ptr<Entry> newer;
  Ptr<Entry> older;
  tern::String key;
  tern::Slice<char> value;
};

void unlink(const Entry& entry) {
  entry.newer->older = entry.older;
  entry.older->newer = entry.newer;
}

// Low keys are the popular ones.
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

const Register kWorkloads{{"string-cache", "CAPACITY REQUESTS", string_cache}};

}  // namespace
}  // namespace bench
