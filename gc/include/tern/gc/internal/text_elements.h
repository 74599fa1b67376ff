// Elements whose destructors would only free the characters of std::strings. Not for users.
//
// A standard container of these needs no destructor, and so forces none on its owner, which is then as cheap to collect
// as plain data. The collector frees the characters when it finds one of the container's blocks dead. It does not know
// which places in a block have an element, so the others are kept zero, and read as having nothing to free.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "tern/gc/internal/elements.h"

namespace tern::gc {

// The old ABI's string cannot be read while it is all zeros.
template <typename T>
inline constexpr bool kIsText = _GLIBCXX_USE_CXX11_ABI != 0 && std::is_same_v<T, std::string>;

// For a complete type: whether it owns nothing, or text alone.
template <typename T>
struct OnlyText : std::bool_constant<kIsText<T> || std::is_trivially_destructible_v<T>> {
  static size_t free(const T& text)
    requires kIsText<T>
  {
    const size_t capacity = text.capacity();
    if (capacity <= T().capacity()) return 0;
    text.~T();
    return capacity + 1;
  }
};

template <typename T>
inline constexpr bool kOwnsOnlyText = OnlyText<Innermost<T>>::value && !std::is_trivially_destructible_v<T>;

// `T` is the declared type, which may be a reference to someone else's text. Returns the bytes that it freed.
template <typename T>
TERN_INLINE size_t free_text(const std::remove_reference_t<T>& element) {
  size_t bytes = 0;
  if constexpr (kOwnsOnlyText<T> && std::is_array_v<T>) {
    for (const auto& part : element) bytes += gc::free_text<std::remove_extent_t<T>>(part);
  } else if constexpr (kOwnsOnlyText<T>) {
    bytes = OnlyText<std::remove_cv_t<T>>::free(element);
  }
  return bytes;
}

template <typename... T>
using AllText = std::conjunction<OnlyText<Innermost<T>>...>;

template <typename First, typename Second>
struct OnlyText<std::pair<First, Second>> : AllText<First, Second> {
  static size_t free(const std::pair<First, Second>& pair) {
    return gc::free_text<First>(pair.first) + gc::free_text<Second>(pair.second);
  }
};

template <typename... T>
struct OnlyText<std::tuple<T...>> : AllText<T...> {
  static size_t free(const std::tuple<T...>& tuple) {
    return std::apply([](const auto&... parts) { return (size_t{0} + ... + gc::free_text<T>(parts)); }, tuple);
  }
};

template <typename... T>
struct OnlyText<std::variant<T...>> : AllText<T...> {
  static size_t free(const std::variant<T...>& variant) {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return (size_t{0} + ... + (variant.index() == kIndex ? gc::free_text<T>(*std::get_if<kIndex>(&variant)) : 0));
    }(std::index_sequence_for<T...>());
  }
};

template <typename T>
struct OnlyText<std::optional<T>> : AllText<T> {
  static size_t free(const std::optional<T>& optional) { return optional ? gc::free_text<T>(*optional) : 0; }
};

template <typename T, size_t kCount>
struct OnlyText<std::array<T, kCount>> : std::disjunction<std::bool_constant<kCount == 0>, AllText<T>> {
  static size_t free(const std::array<T, kCount>& array) {
    size_t bytes = 0;
    for (const T& part : array) bytes += gc::free_text<T>(part);
    return bytes;
  }
};

// Frees the text of each place for a T in `room`.
template <typename T>
size_t free_text_in(std::byte* room, size_t size) {
  size_t bytes = 0;
  for (size_t at = 0; at + sizeof(T) <= size; at += sizeof(T)) {
    bytes += gc::free_text<T>(*std::launder(reinterpret_cast<const T*>(room + at)));
  }
  return bytes;
}

// Zeroed room of at least `size` bytes, which is raised to all that fit. `free` is called on it once it is dead.
void* allocate_text_room(size_t& size, size_t alignment, size_t (*free)(std::byte*, size_t));

// std::construct_at. A constructor that throws may have freed text whose address is still there.
template <typename T, typename... Args>
TERN_INLINE T* construct_element(T* place, Args&&... args) {
  if constexpr (kOwnsOnlyText<T>) {
    Rollback rollback([place] {
      std::memset(const_cast<void*>(static_cast<const void*>(place)), 0, sizeof(T));
      base::escape(place);
    });
    std::construct_at(place, std::forward<Args>(args)...);
    rollback.dismiss();
    return place;
  } else {
    return std::construct_at(place, std::forward<Args>(args)...);
  }
}

}  // namespace tern::gc
