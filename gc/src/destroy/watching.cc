// What a store of a suspect does to the graph. unwinding.h has the rules.
#include "destroy/unwinding.h"
#include "mark/phase.h"

namespace tern::gc {
namespace {

// Calls `visit(other)` for each suspect that the object points at.
template <typename Visit>
void for_each_suspect_in(const heap::Slot& slot, Visit visit) {
  visit_pointers({slot.start, slot.size()}, [&](const void* /*word*/, const void* value) {
    if (is_suspect(value)) visit(heap::find_slot(value));
  });
}

bool may_own_others(const heap::Slot& slot) {
  bool owns = false;
  for_each_suspect_in(slot, [&](const heap::Slot& other) {
    owns = owns || (other.start != slot.start && (other.page.flags & (heap::kScanned | heap::kDestructors)) != 0);
  });
  return owns;
}

}  // namespace

void Unwinding::adopt_scratch(std::byte* object) {
  const base::LockGuard guard(destructor_lock);
  uint8_t& mark = *heap::find_slot(object).mark;
  if (!has_edges() || mark != heap::kYoung || !unscanned_scratch_.reserve(scratch_.size() + 1)) return;
  if (scratch_.try_push(object)) base::store_release<uint8_t>(mark, heap::kSuspect);
}

void Unwinding::pin_recorded(NodeId node, const heap::Slot& slot) {
  uint8_t& flags = graph_.flags(node);
  if ((flags & Node::kDead) == 0) {
    flags |= Node::kPinned;
    // Spares later stores this path, unless a sweep undoes it.
    base::store_release<uint8_t>(*slot.mark, current_mark());
  } else if ((flags & Node::kPinned) == 0 && (slot.page.flags & heap::kScanned) != 0) {
    // A destructor has passed on a part of its object. What that owns must stay, and so must what it is given later.
    flags |= may_own_others(slot) ? Node::kPinned : Node::kLent;
  }
}

void Unwinding::pin(const heap::Slot& slot) {
  const auto pin_one = [&](const heap::Slot& object) TERN_UNCHECKED_LOCKING {
    if (const NodeId node = graph_.leader_at(object); node != kNoNode) return pin_recorded(node, object);
    if (!object || *object.mark != heap::kSuspect) return;
    base::store_release<uint8_t>(*object.mark, heap::kYoung);  // Scratch no longer.
    unscanned_scratch_.push(object.start);
  };
  pin_one(slot);
  while (!unscanned_scratch_.empty()) for_each_suspect_in(heap::find_slot(unscanned_scratch_.pop()), pin_one);
}

bool Unwinding::hold(DestructorTally& tally, NodeId node) {
  if ((graph_.flags(node) & Node::kDead) != 0) {
    // A dead node keeps its edges until its own destructor returns. Another destructor may go on for longer.
    return tally.running_cycle == cycle_ && graph_.leader_of(tally.running) == node;
  }
  if (tally.holder == 0) tally.holder = ++last_holder_ | kIsHolder;
  if (!graph_.note_owner(node, tally.holder)) return true;
  if (!tally.releases.try_push({cycle_, {}, node})) return false;
  ++graph_.node(node).owners;
  return true;
}

bool Unwinding::follow_store(DestructorTally& tally, bool is_local, const void* slot, NodeId owner, NodeId node) {
  if (is_local) return node == kNoNode || hold(tally, node);
  if (node == kNoNode || (graph_.flags(node) & Node::kDead) != 0) return false;
  if (owner == kNoNode) return is_root(slot) && tally.note_written(slot) && hold(tally, node);
  // The owner must have its edges still. Those of a cycle go when its last member does, which is not known here.
  const bool is_running = tally.running_cycle == cycle_ && tally.running == owner;
  const uint8_t flags = graph_.flags(owner);
  return (flags & (Node::kInCycle | Node::kLent)) == 0 && (is_running || (flags & Node::kDead) == 0) &&
         graph_.add_late_edge(owner, node);
}

void Unwinding::watch(base::Thread& thread, const void* slot, const void* suspect) {
  // Either the handshake after seal() finds it in the queue, or stop() has come and nothing dies any more.
  if (state_ == State::recording) return Mutator::of(thread).shaded.shade(suspect);
  const base::LockGuard guard(destructor_lock);
  if (state_ == State::recording) return;
  const heap::Slot target = heap::find_slot(suspect);
  const NodeId node = graph_.leader_at(target);
  // An object that a marker reached after it was recorded keeps its label, but does not share that node's fate.
  const bool is_in_suspect = is_suspect(slot);
  const NodeId owner = is_in_suspect ? graph_.leader_at(heap::find_slot(slot)) : kNoNode;
  // A store within a node, as when a container unlinks a block, leads nowhere new.
  if (owner != kNoNode && owner == node && (graph_.flags(node) & Node::kLent) == 0) return;
  DestructorTally* const tally = state_ == State::running ? running_destructor_tally() : nullptr;
  const bool is_local = thread.stack().contains(slot) || (is_in_suspect && owner == kNoNode);
  if (tally == nullptr || !follow_store(*tally, is_local, slot, owner, node)) pin(target);
}

void* Unwinding::pin_target(base::Thread& thread, const WeakHandle& handle) {
  const base::LockGuard guard(destructor_lock);
  void* const target = __atomic_load_n(&handle.target, __ATOMIC_ACQUIRE);
  if (target == nullptr) return nullptr;
  state_ == State::recording ? Mutator::of(thread).shaded.shade(target) : pin(heap::find_slot(target));
  return target;
}

}  // namespace tern::gc
