// No branch here depends on a word's value: in a real heap, a quarter of those would be mispredicted.
#include "tern/base/word_filter.h"

#include <immintrin.h>

#include <algorithm>
#include <array>

#define TERN_AVX2 gnu::target("avx2,popcnt")
#define TERN_AVX512 gnu::target("avx512f,avx512vl,bmi2,popcnt")

namespace tern::base {
namespace {

constexpr size_t kWord = sizeof(uintptr_t);

uintptr_t* copy_plain(std::span<const Piece> pieces, uintptr_t low, size_t extent, uintptr_t* out) {
  for (const Piece piece : pieces) {
    for (size_t at = 0; at < piece.size(); at += kWord) {
      const uintptr_t word = *out = racy_load(piece.start() + at);
      out += word - low < extent ? 1 : 0;
    }
  }
  return out;
}

uint64_t find_plain(Piece piece, uintptr_t low, size_t extent) {
  uint64_t found = 0;
  for (size_t i = 0; i < piece.size() / kWord; ++i) {
    found |= uint64_t{racy_load(piece.start() + i * kWord) - low < extent} << i;
  }
  return found;
}

// For each set of four words, the order of halves that brings them to the front.
constexpr auto kFronts = [] {
  std::array<std::array<int, 8>, 16> fronts{};
  for (int set = 0; set < 16; ++set) {
    for (int half = 0, next = 0; half < 8; ++half) {
      if ((set >> half / 2 & 1) != 0) fronts[set][next++] = half;
    }
  }
  return fronts;
}();

// A handshake scans the vector registers, and the program may never overwrite what is left in them.
[[gnu::target("avx")]] TERN_INLINE void forget_vectors() { _mm256_zeroall(); }

// Loads up to four of the `left` bytes' words, and returns a bit for each one in the range.
[[TERN_AVX2]] TERN_INLINE unsigned load_four(const std::byte* at, ptrdiff_t left, uintptr_t low, size_t extent,
                                             __m256i& words) {
  const __m256i wanted = _mm256_cmpgt_epi64(_mm256_set1_epi64x(left), _mm256_setr_epi64x(0, 8, 16, 24));
  words = _mm256_maskload_epi64(reinterpret_cast<const long long*>(at), wanted);
  // AVX2 compares only with a sign, so both sides move by half the range.
  constexpr uint64_t kHalf = uint64_t{1} << 63;
  const __m256i moved = _mm256_sub_epi64(words, _mm256_set1_epi64x(static_cast<int64_t>(low + kHalf)));
  const __m256i within = _mm256_cmpgt_epi64(_mm256_set1_epi64x(static_cast<int64_t>(extent + kHalf)), moved);
  return _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_and_si256(within, wanted)));
}

[[TERN_AVX2]] uintptr_t* copy_avx2(std::span<const Piece> pieces, uintptr_t low, size_t extent, uintptr_t* out) {
  for (const Piece piece : pieces) {
    const auto size = static_cast<ptrdiff_t>(piece.size());
    for (ptrdiff_t line = 0; line < size; line += 64) {
#pragma GCC unroll 2
      for (ptrdiff_t at = line; at != line + 64; at += 32) {
        __m256i words;
        const unsigned found = load_four(piece.start() + at, size - at, low, extent, words);
        const __m256i front = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&kFronts[found]));
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_permutevar8x32_epi32(words, front));
        out += _mm_popcnt_u32(found);
      }
    }
  }
  forget_vectors();
  return out;
}

[[TERN_AVX2]] uint64_t find_avx2(Piece piece, uintptr_t low, size_t extent) {
  uint64_t found = 0;
  __m256i words;
  for (ptrdiff_t at = 0, size = static_cast<ptrdiff_t>(piece.size()); at < size; at += 32) {
    found |= uint64_t{load_four(piece.start() + at, size - at, low, extent, words)} << at / kWord;
  }
  forget_vectors();
  return found;
}

// Likewise, for the `wanted` ones of eight.
[[TERN_AVX512]] TERN_INLINE __mmask8 load_eight(const std::byte* at, __mmask8 wanted, uintptr_t low, size_t extent,
                                                __m512i& words) {
  words = _mm512_maskz_loadu_epi64(wanted, at);
  const __m512i offsets = _mm512_sub_epi64(words, _mm512_set1_epi64(static_cast<int64_t>(low)));
  return _mm512_mask_cmplt_epu64_mask(wanted, offsets, _mm512_set1_epi64(static_cast<int64_t>(extent)));
}

[[TERN_AVX512]] TERN_INLINE uintptr_t* copy_eight(const std::byte* at, __mmask8 wanted, uintptr_t low, size_t extent,
                                                  uintptr_t* out) {
  __m512i words;
  const __mmask8 found = load_eight(at, wanted, low, extent, words);
  // Not the form that stores, which Zen 4 runs in microcode.
  _mm512_storeu_si512(out, _mm512_maskz_compress_epi64(found, words));
  return out + _mm_popcnt_u32(found);
}

// For pieces of up to four words. Wider loads and stores would mostly straddle two cache lines.
[[TERN_AVX512]] uintptr_t* copy_small(std::span<const Piece> pieces, uintptr_t low, size_t extent, uintptr_t* out) {
  for (const Piece piece : pieces) {
    const __mmask8 wanted = _bzhi_u32(0xf, piece.size() / kWord);
    const __m256i words = _mm256_maskz_loadu_epi64(wanted, piece.start());
    const __m256i offsets = _mm256_sub_epi64(words, _mm256_set1_epi64x(static_cast<int64_t>(low)));
    const __mmask8 found =
        _mm256_mask_cmplt_epu64_mask(wanted, offsets, _mm256_set1_epi64x(static_cast<int64_t>(extent)));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_maskz_compress_epi64(found, words));
    out += _mm_popcnt_u32(found);
  }
  forget_vectors();
  return out;
}

// Sixteen words at a time, so that most objects take one round.
[[TERN_AVX512]] uintptr_t* copy_avx512(std::span<const Piece> pieces, uintptr_t low, size_t extent, uintptr_t* out) {
  if (std::ranges::all_of(pieces, [](Piece piece) { return piece.size() <= 4 * kWord; })) {
    return copy_small(pieces, low, extent, out);
  }
  for (const Piece piece : pieces) {
    const std::byte* at = piece.start();
    size_t left = piece.size() / kWord;
    for (; left > 16; left -= 8, at += 64) out = copy_eight(at, 0xff, low, extent, out);
    const uint32_t wanted = _bzhi_u32(0xffff, left);
    out = copy_eight(at, wanted, low, extent, out);
    out = copy_eight(left > 8 ? at + 64 : at, wanted >> 8, low, extent, out);
  }
  forget_vectors();
  return out;
}

[[TERN_AVX512]] uint64_t find_avx512(Piece piece, uintptr_t low, size_t extent) {
  const size_t count = piece.size() / kWord;
  const uint64_t wanted = _bzhi_u64(~uint64_t{0}, count);
  uint64_t found = 0;
  __m512i words;
  for (size_t i = 0; i < count; i += 8) {
    found |= uint64_t{load_eight(piece.start() + i * kWord, wanted >> i, low, extent, words)} << i;
  }
  forget_vectors();
  return found;
}

constexpr WordFilter kFilters[] = {
    {"AVX-512", copy_avx512, find_avx512}, {"AVX2", copy_avx2, find_avx2}, {"plain", copy_plain, find_plain}};

}  // namespace

constinit const WordFilter* WordFilter::chosen = nullptr;

std::span<const WordFilter> WordFilter::supported() {
  __builtin_cpu_init();
  // VBMI2 stands for Ice Lake or Zen 4. Earlier CPUs slow their clocks for a while after any 512-bit instruction.
  const bool has_avx512 = __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("bmi2");
  return std::span(kFilters).subspan(has_avx512 ? 0 : __builtin_cpu_supports("avx2") ? 1 : 2);
}

const WordFilter& WordFilter::choose() {
  const WordFilter& best = supported().front();
  __atomic_store_n(&chosen, &best, __ATOMIC_RELAXED);
  return best;
}

}  // namespace tern::base
