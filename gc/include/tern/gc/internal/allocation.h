// Room in the managed heap, for make<T>() and for the containers' arrays. Not for users.
// ptr.h includes this, so Ptr is only declared here.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/barrier.h"
#include "tern/gc/internal/fwd.h"
#include "tern/gc/internal/ptr_support.h"
#include "tern/heap/internal/kind.h"

namespace tern::gc {

// Each throws std::bad_alloc if a collection does not make room.
std::byte* allocate_slow(heap::Kind& kind, size_t size);

enum class Contents : uint8_t {
  pointers,       // Zeroed, and scanned.
  data,           // Zeroed.
  uninitialised,  // Data that need not be zeroed.
};
std::byte* allocate_bytes(size_t count, size_t element_size, size_t alignment, Contents contents);

// Precedes the elements of an array that destroys them when it dies.
struct ArrayHeader {
  void (*destroy)(ArrayHeader&);
  void* elements;
  size_t constructed;  // Raise it as each element is constructed.
  heap::Life life;
};
ArrayHeader* allocate_with_header(size_t count, size_t element_size, size_t alignment, void (*destroy)(ArrayHeader&));

template <typename T>
const char* signature_of() {
  return __PRETTY_FUNCTION__;
}

// Plain data up to this size is zeroed by the heap, many objects at a time. A larger object is left to its constructor.
inline constexpr size_t kMaxPrezeroedData = 1024;

// Whether zeroed memory is already what T() would make of it. A null pointer to a member is not zero, but then the
// cast is no constant.
template <typename T>
concept ValueIsZeroBytes = std::is_trivial_v<T> && kPointerFree<T> && sizeof(T) <= kMaxPrezeroedData && requires {
  typename std::bool_constant<(static_cast<void>(std::bit_cast<T>(std::array<char, sizeof(T)>{})), true)>;
};

// As kPointerFree, but a destructor does not count against the type. No standard trait leaves that out.
#pragma GCC diagnostic push
#ifdef __clang__
#pragma GCC diagnostic ignored "-Wdeprecated-builtins"
#endif
template <typename T>
concept PlainData = kPointerFree<T> || (__has_trivial_copy(T) && std::is_copy_constructible_v<T>);
#pragma GCC diagnostic pop

// A base for the managed part of a value such as a Chan. In a cycle it is destroyed after the object that has the
// value.
struct MemberState {};

// For the blocks of a container that has no destructor: see text_elements.h.
template <typename T>
inline constexpr size_t (*kFreeText)(std::byte*, size_t) = nullptr;

// A container of an incomplete type has a destructor that does nothing, so two source files can disagree on whether
// its owner has one. They then get separate kinds.
template <typename T, bool kDestructor = !std::is_trivially_destructible_v<T>, bool kClosure = false>
struct KindOf {
  static constexpr bool kScanned = kClosure || !PlainData<T>;
  static constexpr size_t kLifeOffset = sizeof(T) > heap::kUnzeroedHead ? sizeof(T) : heap::kUnzeroedHead;
  static constexpr size_t kSize = kDestructor ? kLifeOffset + sizeof(heap::Life) : sizeof(T);
  static constexpr heap::SizeClass kClass = heap::size_class_of(kSize, alignof(T));

  static void destroy(void* object) { static_cast<T*>(object)->T::~T(); }

  static inline constinit heap::Kind kind{
      .size_class = kClass,
      .scanned = kScanned,
      .zeroed = kScanned || sizeof(T) <= kMaxPrezeroedData,
      .closure = kClosure,
      .member = kClosure || std::is_base_of_v<MemberState, T>,
      .alignment = alignof(T),
      .life_offset = kLifeOffset,
      .destroy = kDestructor ? &destroy : nullptr,
      .free_text = kFreeText<T>,
      .signature = &signature_of<T>,
  };

  TERN_INLINE static std::byte* allocate() {
    std::byte* slot = nullptr;
    if constexpr (kClass != heap::kLarge) {
      if (heap::try_allocate(kind, heap::class_size(kClass), slot)) [[likely]] {
        return slot;
      }
    }
    return allocate_slow(kind, kSize);
  }

  // From now on its destructor is due when it dies.
  TERN_INLINE static void note_constructed(std::byte* slot) {
    if constexpr (kDestructor) slot[kLifeOffset] = std::byte{heap::kAlive};
  }
};

template <typename T>
inline constexpr Contents kContentsOf = kPointerFree<T> ? Contents::data : Contents::pointers;

// Room for `count` elements, none of them constructed. The collector never destroys them.
template <typename T>
TERN_INLINE Ptr<T> allocate_array(size_t count, Contents contents = kContentsOf<T>) {
  return {AdoptNew{}, reinterpret_cast<T*>(allocate_bytes(count, sizeof(T), alignof(T), contents))};
}

// Room for `count` elements, at `elements`. Those that are counted as constructed are destroyed when the array dies.
template <typename T, std::same_as<ArrayHeader> Header = ArrayHeader>
Ptr<Header> allocate_destructible_array(size_t count) {
  return {AdoptNew{}, allocate_with_header(count, sizeof(T), alignof(T), [](ArrayHeader& header) {
            for (size_t i = header.constructed; i-- > 0;) static_cast<T*>(header.elements)[i].~T();
          })};
}

template <typename T, typename... Args>
concept ConstructibleWithParentheses =
    requires(void* at, Args&&... args) { ::new (at) T(std::forward<Args>(args)...); };

}  // namespace tern::gc
