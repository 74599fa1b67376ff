// What the containers share: questions about an element type, its storage, and their errors. Not for users.
// ptr.h includes this, so Ptr is only declared here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>

#include "tern/gc/internal/barrier.h"
#include "tern/gc/internal/fwd.h"

namespace tern::gc {

[[noreturn]] void throw_length_error(const char* container);
[[noreturn]] void throw_out_of_range(const char* function, size_t index, size_t size);
[[noreturn]] void throw_missing_key();

template <typename T>
constexpr size_t max_elements() {
  return PTRDIFF_MAX / sizeof(T);
}

struct Room {
  void* start;
  size_t size;  // All of which may be used.
};
// For at least `size` bytes of elements. Zeroed only if it is `scanned`.
Room allocate_room(size_t size, size_t alignment, bool scanned);

template <typename T, typename = void>
struct HasSize : std::false_type {};
template <typename T>
struct HasSize<T, std::void_t<decltype(sizeof(T))>> : std::true_type {};

// Whether T is defined by now. Asking for the size of a pair<int, Node> inside Node would be an error rather than a
// no, so a template's arguments are asked first, unless it only points at them.
template <typename T>
struct IsComplete : std::disjunction<std::is_void<T>, std::is_function<T>, std::is_reference<T>, HasSize<T>> {};
template <typename T>
struct IsComplete<const T> : IsComplete<T> {};
template <template <typename...> typename Template, typename... Args>
struct IsComplete<Template<Args...>> : std::conjunction<IsComplete<Args>..., HasSize<Template<Args...>>> {};
template <template <typename, size_t> typename Template, typename T, size_t kCount>
struct IsComplete<Template<T, kCount>> : std::conjunction<IsComplete<T>, HasSize<Template<T, kCount>>> {};
template <typename T>
struct IsComplete<Ptr<T>> : std::true_type {};
template <typename T>
struct IsComplete<Weak<T>> : HasSize<Weak<T>> {};
template <typename T>
struct IsComplete<Slice<T>> : HasSize<Slice<T>> {};

// Whether a container of T can do without a destructor. One of an incomplete type gets a destructor, which does
// nothing if the type turns out not to need it. Neither its layout nor its behaviour depends on the answer.
template <typename T>
struct DiesUntouched : std::conjunction<IsComplete<T>, std::is_trivially_destructible<T>> {};
template <typename T>
inline constexpr bool kDiesUntouched = DiesUntouched<T>::value;

// Whether copying a T's bytes and then running the barrier on them is as good as its copy constructor.
template <typename T>
inline constexpr bool kCopiesAsWords = kPointerFree<T>;
template <typename T>
inline constexpr bool kCopiesAsWords<Ptr<T>> = true;
template <>
inline constexpr bool kCopiesAsWords<String> = true;

// The ranges are apart, and the source holds its objects until this returns.
template <typename T>
void copy_words(T* to, const T* from, size_t count) noexcept {
  if (count == 0) return;
  std::memcpy(static_cast<void*>(to), static_cast<const void*>(from), count * sizeof(T));
  if constexpr (!kPointerFree<T>) remember_words(to, count * sizeof(T));
  base::escape(from);  // It holds the objects until the barrier has seen them all.
}

// Destroys elements and zeroes what they leave, since the collector scans the whole of an array.
template <typename T>
TERN_INLINE void vacate(T* first, size_t count) noexcept {
  if constexpr (!kPointerFree<T>) {
    if (count == 0) return;
    for (size_t i = 0; i < count; ++i) std::destroy_at(first + i);
    std::memset(static_cast<void*>(first), 0, count * sizeof(T));
    base::escape(first);  // Or a constructor that follows lets the compiler drop the zeroing.
  }
}

// Runs `undo` at the end of its scope, unless that was dismissed.
template <typename Undo>
class Rollback {
 public:
  explicit Rollback(Undo undo) : undo_(undo) {}
  Rollback(const Rollback&) = delete;
  Rollback& operator=(const Rollback&) = delete;
  TERN_INLINE ~Rollback() {
    if (armed_) undo_();
  }

  void dismiss() { armed_ = false; }

 private:
  Undo undo_;
  bool armed_ = true;
};

}  // namespace tern::gc
