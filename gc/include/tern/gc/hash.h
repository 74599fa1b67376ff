// Hash<K> and Equal<K>: what a Map uses unless it is told otherwise.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tern/gc/internal/elements.h"

namespace tern {

// Keyed by a secret of the process, so that a peer cannot choose texts that collide. It is not cryptographic: do not
// show its values to a peer, or store them.
[[gnu::pure]] size_t hash_bytes(std::string_view bytes) noexcept;

namespace gc {

// Both halves of the full product, so that each bit of the result depends on every bit of the factors.
TERN_INLINE uint64_t fold_product(uint64_t a, uint64_t b) {
  const __uint128_t product = static_cast<__uint128_t>(a) * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

// Spreads a hash that may be as poor as the identity. One round leaves patterns in keys that differ in few bits.
TERN_INLINE uint64_t scramble(uint64_t hash, uint64_t seed) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return fold_product(fold_product(hash ^ seed, kGoldenRatio), kGoldenRatio);
}

template <typename K>
concept TextKey = std::same_as<K, String> || std::same_as<K, std::string> || std::same_as<K, std::string_view>;

}  // namespace gc

// std::hash, except for text: the standard library's hash of that has collisions that anyone can compute.
template <typename K>
struct Hash {
  size_t operator()(const K& key) const { return std::hash<K>{}(key); }
};
template <gc::TextKey K>
struct Hash<K> {
  using is_transparent = void;
  size_t operator()(std::string_view text) const noexcept { return hash_bytes(text); }
};

// std::equal_to, except that any kind of text compares with any other.
template <typename K>
struct Equal {
  bool operator()(const K& a, const K& b) const { return std::equal_to<K>{}(a, b); }
};
template <gc::TextKey K>
struct Equal<K> {
  using is_transparent = void;
  bool operator()(std::string_view a, std::string_view b) const noexcept { return a == b; }
};

}  // namespace tern
