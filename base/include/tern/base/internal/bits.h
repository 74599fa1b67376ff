// Alignment, and operations on byte arrays that the collector shares with running threads.
// They avoid libc, whose functions a sanitizer would take for the program's own accesses.
#pragma once

#include <emmintrin.h>

#include <bit>
#include <cstddef>
#include <cstdint>

#include "tern/base/internal/arch.h"

namespace tern::base {

// `alignment` is a power of two.
constexpr size_t align_up(size_t value, size_t alignment) { return (value + alignment - 1) & ~(alignment - 1); }
constexpr size_t align_down(size_t value, size_t alignment) { return value & ~(alignment - 1); }

inline std::byte* align_up(std::byte* address, size_t alignment) {
  return address + (-reinterpret_cast<uintptr_t>(address) & (alignment - 1));
}
inline std::byte* align_down(std::byte* address, size_t alignment) {
  return address - (reinterpret_cast<uintptr_t>(address) & (alignment - 1));
}

// memset. Complete, as other threads see it, before any later store.
TERN_INLINE void fill(void* start, size_t size, uint8_t value) {
  constexpr size_t kStringInstructionPays = 512;  // A guess: below it, starting rep stosb costs more than the loop.
  auto* cursor = static_cast<uint8_t*>(start);
  if (size >= kStringInstructionPays) {
    asm volatile("rep stosb" : "+D"(cursor), "+c"(size) : "a"(value) : "memory");
    return order_stores();
  }
  if (size >= 16) {
    const __m128i pattern = _mm_set1_epi8(static_cast<char>(value));
    for (size_t at = 0; at + 16 < size; at += 16) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(cursor + at), pattern);
      compiler_fence();  // Or the compiler calls memset.
    }
    _mm_storeu_si128(reinterpret_cast<__m128i*>(cursor + size - 16), pattern);
  } else {
    for (size_t at = 0; at < size; ++at) {
      cursor[at] = value;
      compiler_fence();
    }
  }
  order_stores();
}

// Sixteen bytes, with element-wise operators. A load or store may tear between them, but not within one.
using ByteVector [[gnu::vector_size(16), gnu::aligned(1), gnu::may_alias]] = int8_t;
inline constexpr size_t kByteVectorSize = 16;

TERN_INLINE ByteVector load_bytes(const void* address) { return *static_cast<const ByteVector*>(address); }
TERN_INLINE void store_bytes(void* address, ByteVector bytes) { *static_cast<ByteVector*>(address) = bytes; }

// Bit i is set where element i of a comparison holds.
TERN_INLINE uint32_t true_lanes(ByteVector comparison) {
  return static_cast<uint32_t>(_mm_movemask_epi8(reinterpret_cast<__m128i>(comparison)));
}

// The sum of the elements, taken as unsigned.
TERN_INLINE uint32_t sum_lanes(ByteVector bytes) {
  const __m128i halves = _mm_sad_epu8(reinterpret_cast<__m128i>(bytes), _mm_setzero_si128());
  return static_cast<uint32_t>(_mm_cvtsi128_si32(halves) + _mm_extract_epi16(halves, 4));
}

// The first index in [from, to) whose byte equals `value` (or differs, if not kEqual), else `to`.
// May read 15 bytes past `to`.
template <bool kEqual>
TERN_INLINE size_t find_byte(const uint8_t* bytes, size_t from, size_t to, uint8_t value) {
  constexpr uint32_t kFlip = kEqual ? 0 : 0xffff;
  for (; from < to; from += kByteVectorSize) {
    if (const uint32_t hits = true_lanes(load_bytes(bytes + from) == static_cast<int8_t>(value)) ^ kFlip) {
      from += std::countr_zero(hits);
      break;
    }
  }
  return from < to ? from : to;
}

template <typename T>
TERN_INLINE T load_relaxed(const T& shared) {
  return __atomic_load_n(&shared, __ATOMIC_RELAXED);
}
template <typename T>
TERN_INLINE T load_acquire(const T& shared) {
  return __atomic_load_n(&shared, __ATOMIC_ACQUIRE);
}
template <typename T>
TERN_INLINE void store_release(T& shared, T value) {
  __atomic_store_n(&shared, value, __ATOMIC_RELEASE);
}

}  // namespace tern::base
