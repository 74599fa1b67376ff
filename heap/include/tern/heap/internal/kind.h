// What the heap knows about a kind of managed object, and the inline path that allocates one.
//
// Objects have no headers. A page tells the kind of its objects, or else its span has a table of each slot's.
// A C++ type is a kind; arrays share one for each size class.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tern/base/internal/thread.h"
#include "tern/heap/internal/size_class.h"

namespace tern::heap {

// A slot can die without ever having been used, and its start then holds its run's gap. So the collector must not take
// these bytes to say anything of an object.
inline constexpr size_t kUnzeroedHead = sizeof(size_t);

// A byte beside each object that has a destructor.
enum Life : uint8_t { kUnconstructed, kAlive, kDue, kDestroyed };

struct Kind {
  // Where its entry is in each thread's table. Zero, an entry that is always empty, until its first allocation.
  uint32_t lane_offset = 0;
  SizeClass size_class = kLarge;
  bool scanned = false;
  bool zeroed = true;
  bool closure = false;
  // It stands behind a value such as a Function, and outlasts the destructors of its cycle's others.
  bool member = false;
  size_t alignment = 1;
  size_t life_offset = 0;
  void (*destroy)(void*) = nullptr;
  // In place of a destructor. The collector calls it before the slot is freed, and it returns the bytes that it freed.
  size_t (*free_text)(std::byte* slot, size_t size) = nullptr;
  // Text that ends with the type's name, as "T = name]".
  const char* (*signature)() = nullptr;

  bool may_own_memory() const { return destroy != nullptr || free_text != nullptr; }
};

// Takes a slot of `size` bytes from the thread's current run of `kind`. False if that has none left.
// The offset is read relaxed: the entry that it names is this thread's own, and empty until the slow path fills it.
TERN_INLINE bool try_allocate(const Kind& kind, size_t size, std::byte*& slot) {
  auto* lanes = base::fast_paths().load<std::byte*, offsetof(base::FastPaths, lanes)>();
  return reinterpret_cast<base::BumpRange*>(lanes + __atomic_load_n(&kind.lane_offset, __ATOMIC_RELAXED))
      ->take(size, slot);
}

}  // namespace tern::heap
