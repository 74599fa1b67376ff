// The arithmetic under Tern's hashes. Not for users.
#pragma once

#include <cstdint>

#include "tern/base/internal/arch.h"

namespace tern::gc {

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

}  // namespace tern::gc
