#include "tern/gc/internal/blocks.h"

#include <algorithm>
#include <cstring>

#include "tern/base/sanitizer.h"
#include "tern/gc/make.h"
#include "tern/heap/span.h"

namespace tern::gc {
namespace {

// A dozen nodes, which absorbs most of a random mix of insertions and erasures, or the array that a deque used as a
// queue passes from its front to its back. More would be memory that an emptied container keeps for nothing.
constexpr size_t kMaxSpareBytes = 1024;

// Stands on the list for an array that is not scanned, which points back at it with the word before its room.
struct IndexBlock {
  Block block;
  Ptr<std::byte> array;
};

// What lies before the room of an array.
size_t lead_of(const ArrayShape& shape) {
  return std::max(shape.scanned ? sizeof(Block) : sizeof(Block*), shape.alignment);
}

Block* block_of_node(const void* element) { return reinterpret_cast<Block*>(heap::find_slot(element).start); }

void wipe(void* room, size_t size) {
  if (base::has_asan()) base::unpoison(room, size);  // Some containers poison their own spare room.
  std::memset(room, 0, size);
  if (base::has_asan()) base::poison(room, size);
}

}  // namespace

std::byte* allocate_array_block(const ArrayShape& shape, Link& held) {
  const size_t lead = lead_of(shape);
  const size_t size = lead + shape.size;
  const size_t alignment = std::max(shape.alignment, alignof(Block));
  if (shape.scanned) {
    std::byte* const room = allocate_bytes(size, 1, alignment, Contents::pointers) + lead;
    held.set(reinterpret_cast<Block*>(room) - 1);
    return room;
  }
  const Ptr<IndexBlock> index = make<IndexBlock>();
  index->array = {Adopt{}, allocate_bytes(size, 1, alignment, Contents::uninitialised)};
  std::byte* const room = index->array.get() + lead;
  reinterpret_cast<Block**>(room)[-1] = &index->block;
  held.set(&index->block);
  return room;
}

Block* block_of_array(void* room, const ArrayShape& shape) noexcept {
  return shape.scanned ? static_cast<Block*>(room) - 1 : static_cast<Block**>(room)[-1];
}

void wipe_array(void* room, const ArrayShape& shape) noexcept {
  // Its elements were zeroed as they went. Doing a large one again would touch the pages that were never used.
  if (shape.scanned && shape.size <= heap::kMaxSmallSize) wipe(room, shape.size);
}

void BlockList::remove(const Link& held) noexcept {
  Block* const block = held.get();
  Block* const next = block->next.get();
  (block == first_.get() ? first_ : block->previous->next).set(next);
  if (Block* const after = next != nullptr ? next : first_.get()) after->previous = block->previous;
  block->next.set(nullptr);
  block->previous = nullptr;
}

void BlockList::take_all(BlockList& from) noexcept {
  from.drop_spares();
  Block* const first = first_.get();
  if (from.empty()) return;
  if (first == nullptr) return first_.take(from.first_);
  Block* const last = first->previous;
  std::swap(first->previous, from.first_.get()->previous);
  last->next.take(from.first_);
}

void BlockList::take_node(BlockList& from, const void* element) noexcept {
  const Link held(block_of_node(element));
  from.remove(held);
  add(held.get());
}

void BlockList::extract_node(const void* element, Link& holder) noexcept {
  holder.set(block_of_node(element));
  remove(holder);
  // The container's links come before the element. They would have the handle retain all its neighbours.
  auto* const links = reinterpret_cast<std::byte*>(holder.get() + 1);
  std::memset(links, 0, static_cast<const std::byte*>(element) - links);
}

void BlockList::recycle(BlockList* list, Block* block, void* room, size_t size) noexcept {
  wipe(room, size);
  if (block->previous == nullptr) return;
  const size_t bytes = size + (list->spare_ != nullptr ? list->spare_->bytes : 0);
  // ASan should see a stale iterator, not a new element.
  if (bytes > kMaxSpareBytes || base::has_asan()) return list->remove(Link(block));
  list->spare_ = new (room) Spare{list->spare_, bytes};
}

void BlockList::drop_spares() noexcept {
  while (const void* const room = reuse()) remove(Link(block_of_node(room)));
}

void* BlockList::allocate_array(const ArrayShape& shape) {
  Link held;
  std::byte* const room = allocate_array_block(shape, held);
  add(held.get());
  return room;
}

void BlockList::free_array(void* room, const ArrayShape& shape) noexcept {
  wipe_array(room, shape);
  remove(Link(block_of_array(room, shape)));
}

// Meanwhile a node is on no list, so the container may drop one, as a hash table does if a comparison throws.
void NodesInTransit::add(const void* element) noexcept {
  const Link held(block_of_node(element));
  from_.remove(held);
  held.get()->next.take(first_);
  first_.set(held.get());
}

void NodesInTransit::note_stayed(const void* element) noexcept {
  Block* const block = block_of_node(element);
  block->previous = block;
}

NodesInTransit::~NodesInTransit() {
  while (Block* const block = first_.get()) {
    const Link held(block);
    first_.take(block->next);
    (block->previous != nullptr ? from_ : to_).add(block);
  }
}

}  // namespace tern::gc
