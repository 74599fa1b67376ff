// Hash<K> and Equal<K>: what a Map uses unless it is told otherwise.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>

#include "tern/gc/internal/elements.h"
#include "tern/gc/internal/mixing.h"

namespace tern {

// Keyed by a secret of the process, so that a peer cannot choose texts that collide. It is not cryptographic: do not
// show its values to a peer, or store them.
[[gnu::pure]] size_t hash_bytes(std::string_view bytes) noexcept;

namespace gc {

template <typename K>
concept TextKey = std::same_as<K, String> || std::same_as<K, std::string> || std::same_as<K, std::string_view>;

struct TextHash {
  using is_transparent = void;
  // As many bits as a String has room to keep.
  size_t operator()(std::string_view text) const noexcept { return hash_bytes(text) >> 9; }
  template <std::same_as<String> Text>
  size_t operator()(const Text& text) const noexcept;
};

// Copies of a String share their characters, which then need not be read.
inline bool same_text(std::string_view a, std::string_view b) noexcept {
  return a.size() == b.size() && (a.data() == b.data() || a == b);
}

}  // namespace gc

// std::hash, except for text: the standard library's hash of that has collisions that anyone can compute.
template <typename K>
struct Hash {
  size_t operator()(const K& key) const {
    static_assert(std::is_default_constructible_v<std::hash<K>>,
                  "a Map's key needs a hash: specialise std::hash<K>, or name a hasher as in Map<K, V, Hasher>");
    return std::hash<K>{}(key);
  }
};
template <gc::TextKey K>
struct Hash<K> : gc::TextHash {};

// std::equal_to, except that any kind of text compares with any other.
template <typename K>
struct Equal {
  bool operator()(const K& a, const K& b) const { return std::equal_to<K>{}(a, b); }
};
template <gc::TextKey K>
struct Equal<K> {
  using is_transparent = void;
  bool operator()(std::string_view a, std::string_view b) const noexcept { return gc::same_text(a, b); }
};

}  // namespace tern
