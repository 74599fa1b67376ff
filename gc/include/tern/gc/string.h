// String: immutable, shared text or bytes in managed memory.
#pragma once

#include <compare>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <string_view>
#include <utility>

#include "tern/gc/hash.h"
#include "tern/gc/internal/sequence.h"
#include "tern/gc/make.h"

namespace tern {
namespace gc {

template <typename T>
concept Text = std::convertible_to<const T&, std::string_view> && !std::same_as<T, std::nullptr_t>;

}  // namespace gc

// As std::string_view, but it keeps its characters alive. Copies and substrings share them. There is no terminating
// NUL: str() gives a std::string.
class String : public gc::Sequence<String, const char, const char> {
 public:
  using traits_type = std::char_traits<char>;
  static constexpr size_t npos = std::string_view::npos;  // NOLINT(readability-identifier-naming)

  constexpr String() noexcept = default;

  // These copy the characters.
  String(std::string_view text);
  String(const char* text) : String(std::string_view(text)) {}
  String(const std::string& text) : String(std::string_view(text)) {}
  String(const char* text, size_t size) : String(std::string_view(text, size)) {}
  String(size_t count, char character);
  String(std::nullptr_t) = delete;

  String(const String&) noexcept = default;
  String& operator=(const String&) noexcept = default;
  String(String&& other) noexcept : data_(std::move(other.data_)), size_(std::exchange(other.size_, 0)) {}
  String& operator=(String&& other) noexcept {
    data_ = std::move(other.data_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  // The parts one after another, in one allocation.
  static String concat(std::initializer_list<std::string_view> parts);

  // A string of `size` characters, all of which `fill(char*)` must write. It saves a copy.
  template <std::invocable<char*> Fill>
  static String build(size_t size, Fill&& fill) {
    String result;
    if (size == 0) return result;
    if (size > max_size()) gc::throw_length_error("String");
    result.data_ = gc::allocate_array<char>(size, gc::Contents::uninitialised);
    std::forward<Fill>(fill)(result.data_.get());
    result.size_ = size_word({result.data_.get(), size});
    return result;
  }

  const char* data() const noexcept { return data_ ? data_.get() : ""; }
  size_t size() const noexcept { return has_hash() ? static_cast<uint8_t>(size_) : size_; }
  size_t length() const noexcept { return size(); }

  std::string_view view() const noexcept { return {data(), size()}; }
  operator std::string_view() const noexcept { return view(); }
  std::string str() const { return std::string(view()); }

  // Shares the characters, and so keeps them all alive. Throws std::out_of_range if `from` is past the end.
  [[nodiscard]] String substr(size_t from = 0, size_t count = npos) const {
    if (from > size()) gc::throw_out_of_range("String::substr", from, size());
    String part;
    part.size_ = std::min(count, size() - from);
    if (part.size_ != 0) part.data_ = {gc::Adopt{}, data_.get() + from};
    return part;
  }
  void remove_prefix(size_t count) { *this = substr(count); }
  void remove_suffix(size_t count) {
    if (count > size()) gc::throw_out_of_range("String::remove_suffix", count, size());
    *this = substr(0, size() - count);
  }

  // A copy that shares nothing, which lets a long string go.
  [[nodiscard]] String clone() const { return view(); }

  // Each takes what std::string_view's takes.
#define TERN_AS_STRING_VIEW(name)        \
  template <typename... Args>            \
  auto name(const Args&... args) const { \
    return view().name(args...);         \
  }
  TERN_AS_STRING_VIEW(compare)
  TERN_AS_STRING_VIEW(starts_with)
  TERN_AS_STRING_VIEW(ends_with)
  TERN_AS_STRING_VIEW(find)
  TERN_AS_STRING_VIEW(rfind)
  TERN_AS_STRING_VIEW(find_first_of)
  TERN_AS_STRING_VIEW(find_last_of)
  TERN_AS_STRING_VIEW(find_first_not_of)
  TERN_AS_STRING_VIEW(find_last_not_of)
#undef TERN_AS_STRING_VIEW
  size_t copy(char* to, size_t count, size_t from = 0) const { return view().copy(to, count, from); }
  bool contains(std::string_view part) const noexcept { return find(part) != npos; }
  bool contains(char character) const noexcept { return find(character) != npos; }

  // With any kind of text, on either side, and without allocating.
  template <gc::Text T>
  bool operator==(const T& other) const noexcept {
    return gc::same_text(view(), other);
  }
  template <gc::Text T>
  std::strong_ordering operator<=>(const T& other) const noexcept {
    return view() <=> std::string_view(other);
  }

  // Each copies both sides. To build text piece by piece, use a std::string.
  template <gc::Text A, gc::Text B>
    requires std::same_as<A, String> || std::same_as<B, String>
  friend String operator+(const A& a, const B& b) {
    return concat({a, b});
  }
  friend String operator+(const String& a, std::same_as<char> auto b) { return concat({a, {&b, 1}}); }
  friend String operator+(std::same_as<char> auto a, const String& b) { return concat({{&a, 1}, b}); }

  template <typename Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const String& text) {
    return out << text.view();
  }

 private:
  friend struct gc::TextHash;

  // Text of up to this size may well be a key, and takes next to no time to hash while it is in the cache. A Map then
  // need not read the characters to find the key's place, or to grow.
  static constexpr size_t kMaxSizeWithHash = 64;
  static constexpr size_t kHasHash = size_t{1} << 63;

  static size_t size_word(std::string_view text) noexcept {
    return text.size() > kMaxSizeWithHash ? text.size() : kHasHash | gc::TextHash()(text) << 8 | text.size();
  }
  bool has_hash() const noexcept { return size_ >= kHasHash; }

  Ptr<char> data_;   // Null if empty: a pointer to the end of an array does not hold it.
  size_t size_ = 0;  // Or kHasHash, the hash, and a byte for the size.
};

template <std::same_as<String> Text>
size_t gc::TextHash::operator()(const Text& text) const noexcept {
  return text.has_hash() ? text.size_ << 1 >> 9 : (*this)(text.view());
}

}  // namespace tern

// The same value as for the std::string and the std::string_view.
template <>
struct std::hash<tern::String> {
  using is_transparent = void;
  size_t operator()(std::string_view text) const noexcept { return std::hash<std::string_view>{}(text); }
};
