// Picks out the words of memory whose values lie in a range, with the widest vectors that the CPU has.
// Other threads may be writing that memory. Each word is read whole, once, and sanitizers do not see it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/internal/arch.h"

namespace tern::base {

// Aligned words, in one register.
class Piece {
 public:
  static constexpr size_t kMaxSize = 0xfff8;

  Piece() = default;
  TERN_INLINE Piece(uintptr_t start, size_t size) : packed_(size << kSizeShift | start) {}

  TERN_INLINE const std::byte* start() const { return reinterpret_cast<std::byte*>(packed_ << 16 >> 16); }
  TERN_INLINE size_t size() const { return packed_ >> kSizeShift; }

 private:
  static constexpr int kSizeShift = 48;
  static_assert(kSizeShift >= kAddressBits);

  uint64_t packed_;
};

struct WordFilter {
  // What `copy` may write past the end of its result.
  static constexpr size_t kSpareWords = 16;
  static constexpr size_t kMaxWordsToFind = 64;

  // Those that this CPU can run, the fastest first.
  static std::span<const WordFilter> supported();
  TERN_INLINE static const WordFilter& best() {
    const WordFilter* const known = __atomic_load_n(&chosen, __ATOMIC_RELAXED);
    return known != nullptr ? *known : choose();
  }

  const char* name;
  // Appends each word in [low, low + extent) to `out`, in order, and returns the new end.
  uintptr_t* (*copy)(std::span<const Piece> pieces, uintptr_t low, size_t extent, uintptr_t* out);
  // A bit for each such word.
  uint64_t (*find)(Piece piece, uintptr_t low, size_t extent);

 private:
  static const WordFilter& choose();
  static const WordFilter* chosen;
};

}  // namespace tern::base
