// The blocks behind tern::Allocator, for containers that Tern cannot wrap.
//
// Such a container allocates through temporary copies of its allocator, and may go on using one that it has moved from.
// Nothing tells these from the copy in another container, so all copies share one list. Containers that share it may be
// used by different threads, so it has a lock. A const container may be asked for a copy by several threads at once, so
// the list is published by compare-and-swap.
#include "tern/gc/allocator.h"

#include <algorithm>

#include "mark/misuse.h"
#include "tern/base/lock.h"
#include "tern/gc/make.h"

namespace tern::gc {

struct SharedBlocks::Shared {
  // Calls `use(list)`.
  template <typename Use>
  auto locked(Use use) {
    const base::RuntimeScope scope;
    const base::LockGuard guard(lock);
    return use(list);
  }

  base::Lock lock;
  BlockList list;
};

namespace {

// Each block names its list, in the word before its room.
size_t owner_bytes(const ArrayShape& shape) { return std::max(sizeof(void*), shape.alignment); }
const void*& owner_of(void* room) { return static_cast<const void**>(room)[-1]; }

ArrayShape with_owner(const ArrayShape& shape) {
  return {owner_bytes(shape) + shape.size, shape.alignment, shape.scanned};
}

}  // namespace

Ptr<SharedBlocks::Shared> SharedBlocks::share() const {
  Ptr<Shared> shared = shared_.load();
  if (shared) return shared;
  const Ptr<Shared> made = make<Shared>();
  return shared_.compare_exchange_strong(shared, made) ? made : shared;
}

// A container should have freed its blocks by now, but Boost's deque passes them to the source instead. So does
// std::swap, in effect.
SharedBlocks& SharedBlocks::operator=(SharedBlocks&& other) noexcept {
  const Ptr<Shared> old = shared_.exchange(other.shared_.load());
  if (old && !old->locked([](const BlockList& list) { return list.empty(); })) other.shared_ = old;
  return *this;
}

void* SharedBlocks::allocate(const ArrayShape& shape) {
  const Ptr<Shared> shared = share();
  Link held;
  std::byte* const room = allocate_array_block(with_owner(shape), held) + owner_bytes(shape);
  owner_of(room) = shared.get();
  shared->locked([&](BlockList& list) { list.add(held.get()); });
  return room;
}

void SharedBlocks::deallocate(void* room, const ArrayShape& shape) noexcept {
  if (room == nullptr) return;
  const Ptr<Shared> shared = shared_.load();
  if (!shared || owner_of(room) != shared.get()) {
    report_misuse({},
                  "a container freed memory that another's tern::Allocator gave out, and which only that one kept "
                  "alive. Containers that exchange nodes or buffers must share an allocator: construct one with the "
                  "other's get_allocator()");
  }
  std::byte* const start = static_cast<std::byte*>(room) - owner_bytes(shape);
  wipe_array(start, with_owner(shape));
  const Link held(block_of_array(start, shape));
  shared->locked([&](BlockList& list) { list.remove(held); });
}

}  // namespace tern::gc
