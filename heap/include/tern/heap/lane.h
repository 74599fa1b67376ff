// A lane is what the heap keeps for one kind of managed object.
#pragma once

#include <atomic>
#include <cstddef>
#include <string_view>

#include "tern/heap/internal/kind.h"
#include "tern/heap/shelf.h"

namespace tern::heap {

class alignas(base::kCacheLine) Lane {
 public:
  static constexpr size_t kMaxLanes = 8192;  // A thread's table has an entry for each, resident where used.

  // Gives `kind` a lane if it has none.
  static Lane& of(Kind& kind);
  // That of the slot's object, or of its last one.
  static Lane& of(const Slot& slot) { return at(slot.lane()); }
  static Lane& at(LaneId id);
  static size_t count();
  // Whether any lane gives its pages one of these PageFlags.
  static bool any_has(int flags);

  const Kind& kind() const { return kind_; }
  Shelf& shelf() const { return *shelf_; }
  LaneId id() const;
  std::string_view type_name() const;

  // Where the object of a slot of this lane begins. Only an alignment above a page's moves it.
  std::byte* object_in(std::byte* slot) const { return base::align_up(slot, kind_.alignment); }
  // For a kind with a destructor.
  Life& life_of(std::byte* slot) const { return reinterpret_cast<Life&>(object_in(slot)[kind_.life_offset]); }

  // Unmanaged bytes that a destructor of this kind has lately freed, on average.
  std::atomic<size_t> owned_bytes{0};

 private:
  Kind kind_;
  Shelf* shelf_ = nullptr;
};

}  // namespace tern::heap
