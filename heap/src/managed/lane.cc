#include "tern/heap/lane.h"

#include <new>

#include "tern/base/empty_function.h"
#include "tern/base/fatal.h"
#include "tern/heap/thread_cache.h"

namespace tern::heap {
namespace {

constinit base::Lock registry_lock;  // For adding a lane.
Lane* lanes = nullptr;
std::atomic<size_t> lane_count{1};  // Lane 0 stays empty.
std::atomic<int> flags_in_use{0};

uint8_t page_flags_of(const Kind& kind) {
  return kManaged | (kind.scanned ? kScanned : 0) | (kind.destroy != nullptr ? kDestructors : 0) |
         (kind.closure ? kClosures : 0) | (kind.free_text != nullptr ? kOwnsText : 0);
}

}  // namespace

Lane& Lane::of(Kind& kind) {
  if (__atomic_load_n(&kind.lane_offset, __ATOMIC_ACQUIRE) == 0) [[unlikely]] {
    const base::LockGuard guard(registry_lock);
    if (kind.lane_offset == 0) {
      if (lanes == nullptr) lanes = static_cast<Lane*>(base::map_zeroed(kMaxLanes * sizeof(Lane)));
      const size_t index = lane_count;
      if (index == kMaxLanes) base::fatal("more than %zu different types were passed to make()", kMaxLanes - 1);
      Kind& own = (new (&lanes[index]) Lane)->kind_ = kind;
      // Such as that of a class which has one only to make it virtual.
      if (own.destroy != nullptr && base::is_empty_function(own.destroy)) own.destroy = nullptr;
      lanes[index].shelf_ = &Shelf::of(own.size_class, page_flags_of(own));
      flags_in_use |= page_flags_of(own);
      lane_count = index + 1;
      base::store_release(kind.lane_offset, static_cast<uint32_t>(index * ThreadCache::kEntrySize));
    }
  }
  return lanes[kind.lane_offset / ThreadCache::kEntrySize];
}

Lane& Lane::at(LaneId id) { return lanes[static_cast<size_t>(id)]; }
size_t Lane::count() { return lane_count; }
bool Lane::any_has(int flags) { return (flags_in_use & flags) != 0; }
LaneId Lane::id() const { return static_cast<LaneId>(this - lanes); }

std::string_view Lane::type_name() const {
  std::string_view name = kind_.signature();
  name.remove_prefix(name.find("T = ") + 4);
  name.remove_suffix(1);
  return name;
}

}  // namespace tern::heap
