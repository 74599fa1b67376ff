#include "destroy/queue.h"

#include <algorithm>

#include "tern/heap/lane.h"

namespace tern::gc {
namespace {

heap::Life& life_of(std::byte* slot) { return heap::Lane::of(heap::find_slot(slot)).life_of(slot); }

}  // namespace

void DestructorQueue::close() {
  if (first_ >= backlog_size()) {
    std::ranges::copy(backlog_.items().subspan(first_), backlog_.items().begin());
    backlog_.truncate(backlog_size());
    marked_ -= std::min(marked_, std::exchange(first_, 0));
  }
  // One that there is no memory for stays as it is, for the next cycle to find.
  for (const NodeId node : unwinding.dead_nodes()) {
    if (!unwinding.has_destructor(node) || !backlog_.try_push({unwinding.slot_of(node), graph_cycle_})) continue;
    life_of(unwinding.slot_of(node)) = heap::kDue;
  }
  graph_cycle_ = 0;
}

uint64_t DestructorQueue::oldest_cycle() {
  return backlog_size() != 0 ? backlog_[first_].cycle : unwinding.dead_count() != 0 ? graph_cycle_ : UINT64_MAX;
}

void DestructorQueue::deal(Hand& hand, size_t most) {
  // Nodes without a destructor are seen to on the way. This bounds how long that holds the lock.
  constexpr int kMaxNodes = 512;
  most = std::min<size_t>(most, Hand::kCapacity);
  uint32_t count = 0;
  hand.is_from_graph = backlog_size() == 0;
  hand.cycle = hand.is_from_graph ? graph_cycle_ : backlog_[first_].cycle;
  for (; count < most && backlog_size() != 0; ++count) hand.slots[count] = backlog_[first_++].slot;
  // Hands give objects back in any order, so one that no cycle has marked could come to lie among the old ones.
  if (first_ > marked_) marked_ = 0;
  for (int taken = 0; hand.is_from_graph && count < most && taken < kMaxNodes && unwinding.dead_count() != 0; ++taken) {
    const NodeId node = unwinding.take_dead();
    if (node == kNoNode) continue;
    hand.nodes[count] = node;
    __builtin_prefetch(hand.slots[count++] = unwinding.slot_of(node), 1);
  }
  hand.count = count;
  hand.released = 0;
  hand.begun.store(1, std::memory_order_relaxed);
}

void DestructorQueue::release(Hand& hand, uint32_t ended) {
  const uint32_t first = std::exchange(hand.released, ended);
  destroyed_.store(destroyed() + (ended - first), std::memory_order_relaxed);
  if (!hand.is_from_graph || hand.cycle != graph_cycle_) return;
  for (uint32_t index = first; index < ended; ++index) unwinding.release_edges(hand.nodes[index]);
}

void DestructorQueue::take_back(Hand& hand) {
  const uint32_t begun = std::min(hand.begun.exchange(Hand::kCapacity), hand.count);
  for (; hand.count > begun; hand.slots[hand.count] = nullptr) {
    --hand.count;
    hand.is_from_graph ? unwinding.put_back(hand.nodes[hand.count])
                       : void(backlog_[--first_] = {hand.slots[hand.count], hand.cycle});
  }
  if (begun > 0) release(hand, begun - 1);
}

void DestructorQueue::for_each_root(bool minor, FunctionRef<void(const std::byte*)> visit) {
  for (const Due& due : backlog_.items().subspan(minor ? std::max(first_, marked_) : first_)) visit(due.slot);
  marked_ = backlog_.size();
}

}  // namespace tern::gc
