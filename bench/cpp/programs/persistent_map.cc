// A search tree whose versions share nodes: each update copies the path to its key. It needs shared ownership.
#include "policy.h"
#include "workload.h"

namespace bench {
namespace {

struct Version {
  Ref<Version> left;
  Ref<Version> right;
  uint64_t key;
  uint64_t value;
};

Ref<Version> with(const Ref<Version>& map, uint64_t key, uint64_t value) {
  if (!map) return make<Version>(nullptr, nullptr, key, value);
  if (key < map->key) return make<Version>(with(map->left, key, value), map->right, map->key, map->value);
  if (key > map->key) return make<Version>(map->left, with(map->right, key, value), map->key, map->value);
  return make<Version>(map->left, map->right, key, value);
}

uint64_t total(const Ref<Version>& map) { return map ? map->value + total(map->left) + total(map->right) : 0; }

uint64_t persistent_map(Arguments args) {
  constexpr int64_t kVersions = 1024;
  Random random;
  const Timed timed;
  Array<Ref<Version>> history(kVersions);
  for (int64_t i = 1; i <= args[1]; ++i) {
    history[i % kVersions] = with(history[(i - 1) % kVersions], mix(random.below(args[0])) >> 1, i);
  }
  return total(history[0]) + total(history[kVersions / 2]);
}

const Register kWorkloads{{"persistent-map", "KEYS UPDATES", persistent_map}};

}  // namespace
}  // namespace bench
