#include "destroy/unwinding.h"

#include <algorithm>

#include "destroy/tally.h"
#include "mark/phase.h"

namespace tern::gc {

constinit Unwinding unwinding;

namespace {

// Calls `visit(slot)` for each object with a destructor that is neither marked nor recorded.
template <typename Visit>
void for_each_unreached_in_span(heap::PageEntry page, Visit visit) {
  const heap::SpanLayout& layout = heap::kSpanLayouts[page.size_class];
  const uint8_t* marks = heap::marks_of(page.first_page, page.size_class);
  const heap::Lane& lane = heap::Lane::at(page.lane());
  std::byte* const start = heap::arena.spans[page.first_page].start();
  const heap::Mark marked = current_mark();
  for (size_t first = 0; first < layout.slots; first += base::kByteVectorSize) {
    const base::ByteVector vector = base::load_bytes(marks + first);
    uint32_t unmarked = base::true_lanes((vector & static_cast<int8_t>(marked ^ heap::kYoung)) != 0);
    for (; unmarked != 0; unmarked &= unmarked - 1) {
      const size_t index = first + std::countr_zero(unmarked);
      std::byte* const slot = start + index * layout.size;
      if (marks[index] <= heap::kYoung && lane.life_of(slot) == heap::kAlive) visit(slot);
    }
  }
}

bool may_own_others(const heap::Slot& slot) {
  if ((slot.page.flags & heap::kScanned) == 0) return false;
  bool owns = false;
  visit_pointers({slot.start, slot.size()}, Words::ptrs, [&](const void* /*word*/, const void* value) {
    const heap::Slot other = heap::find_slot(value);
    owns = owns || (other.start != slot.start && is_suspect(value) &&
                    (other.page.flags & (heap::kScanned | heap::kDestructors)) != 0);
  });
  return owns;
}

}  // namespace

void Unwinding::begin(uint64_t cycle) {
  set_barrier_flag(kBarrierWatches, true);
  listening_ = cycle;
}

int64_t Unwinding::record_suspects(ShadeBuffer& shaded, bool minor) {
  const auto keep_alive = [&](const void* object) { shaded.shade(object); };
  scan_roots_in_blocks(minor, [&](const void* word, const void* value) {
    const NodeId node = word != nullptr ? graph_.record(value, keep_alive) : kNoNode;
    if (word == nullptr || (node != kNoNode && !root_edges_.add(word, node))) keep_alive(value);
  });
  shaded.flush();
  return graph_.bytes();
}

void Unwinding::note_weak(WeakHandle& handle, const void* target) {
  if (!weak_targets_.try_push({kNoNode, &handle, target})) lost_a_weak_ = true;
}

int64_t Unwinding::record_dying(Marker& marker) {
  const int64_t suspect_bytes = graph_.bytes();
  const auto keep_alive = [&](const void* object) { marker.add(reinterpret_cast<Work>(object)); };
  graph_.begin_dying();
  marker.keep_work_private(true);
  for (size_t index = 0, end = heap::arena.size >> heap::kPageShift; index < end; ++index) {
    const heap::PageEntry page = heap::page_entry(index);
    if ((page.flags & heap::kDestructors) == 0 || page.first_page != index) continue;
    for_each_unreached_in_span(page, [&](const std::byte* slot) { graph_.record(slot, keep_alive); });
  }
  marker.drain_privately();
  marker.keep_work_private(false);
  return dying_bytes_ = graph_.bytes() - suspect_bytes;
}

void Unwinding::seal() {
  graph_.order();
  for (const NodeId node : root_edges_.nodes()) {
    ++graph_.node(graph_.leader_of(node)).owners;
    if (lost_a_weak_) graph_.flags(graph_.leader_of(node)) |= Node::kPinned;
  }
  for (WeakTarget& target : weak_targets_.items()) {
    target.leader = graph_.leader_at(heap::find_slot(target.address));
    graph_.flags(target.leader) |= Node::kHasWeak;
  }
  std::ranges::sort(weak_targets_.items(), {}, &WeakTarget::leader);
  watches_ = graph_.has_edges() || !root_edges_.nodes().empty();
  set_barrier_flag(kBarrierWatches, watches_);
  state_ = State::sealed;
}

void Unwinding::pin_queued(const void* value) {
  const base::LockGuard guard(destructor_lock);
  if (watches_ && is_suspect(value)) pin(heap::find_slot(value));
}

void Unwinding::start(uint64_t cycle) {
  cycle_ = cycle;
  state_ = State::running;
  // Backwards, so that they are taken in address order.
  for (NodeId node = graph_.end(); node > 1;) {
    if (graph_.node(--node).owners == 0) find_dead(node);
  }
  for (const FreedRoots freed : early_frees_.items()) release_roots(freed, listening_);
  early_frees_.truncate(0);
}

void Unwinding::stop() {
  state_ = State::recording;
  listening_ = 0;
  set_barrier_flag(kBarrierWatches, false);
}

Unwound Unwinding::settle() {
  const int64_t dead_bytes = graph_.settle_marks(current_mark());
  for (const WeakTarget& target : weak_targets_.items()) {
    if ((graph_.flags(target.leader) & Node::kDead) != 0) forget_weak_handle(target.address);
  }
  graph_.clear();
  root_edges_.clear();
  weak_targets_.truncate(0);
  watches_ = lost_a_weak_ = false;
  const base::LockGuard guard(destructor_lock);
  result_.bytes = std::max<int64_t>(dead_bytes - std::exchange(dying_bytes_, 0), 0);
  return std::exchange(result_, {});
}

void Unwinding::release_memory() {
  graph_.release_memory();
  root_edges_.release_memory();
  weak_targets_.release();
  const base::LockGuard guard(destructor_lock);
  early_frees_.release();
}

void Unwinding::pin(const heap::Slot& slot) {
  const NodeId node = graph_.leader_at(slot);
  if (node == kNoNode) return;
  uint8_t& flags = graph_.flags(node);
  if ((flags & Node::kDead) == 0) {
    flags |= Node::kPinned;
    base::store_release<uint8_t>(*slot.mark,
                                 current_mark());  // Spares later stores this path, unless a sweep undoes it.
  } else if ((flags & Node::kPinned) == 0 && may_own_others(slot)) {
    flags |= Node::kPinned;  // A destructor has passed on a part of its object. What that owns must stay.
  }
}

void Unwinding::watch(base::Thread& thread, const void* slot, const void* suspect) {
  // Either the handshake after seal() finds it in the queue, or stop() has come and nothing dies any more.
  if (state_ == State::recording) return Mutator::of(thread).shaded.shade(suspect);
  const base::LockGuard guard(destructor_lock);
  if (state_ == State::recording) return;
  const heap::Slot target = heap::find_slot(suspect);
  const NodeId node = graph_.leader_at(target);
  // A store within a node, as when a container unlinks a block, leads nowhere new.
  if (node == kNoNode || node == graph_.leader_at(heap::find_slot(slot))) return;
  DestructorTally* const tally = running_destructor_tally();
  if (tally == nullptr || state_ != State::running || !thread.stack().contains(slot)) return pin(target);
  if ((graph_.flags(node) & Node::kDead) != 0 || tally->holds_last(node, cycle_)) return;
  tally->hold(node, cycle_) ? void(++graph_.node(node).owners) : pin(target);
}

void* Unwinding::pin_target(base::Thread& thread, const WeakHandle& handle) {
  const base::LockGuard guard(destructor_lock);
  void* const target = __atomic_load_n(&handle.target, __ATOMIC_ACQUIRE);
  if (target == nullptr) return nullptr;
  state_ == State::recording ? Mutator::of(thread).shaded.shade(target) : pin(heap::find_slot(target));
  return target;
}

void Unwinding::find_dead(NodeId node) {
  uint8_t& flags = graph_.flags(node);
  if ((flags & Node::kPinned) != 0) return;
  flags |= Node::kDead;
  if ((flags & Node::kHasWeak) != 0) {
    for (const WeakTarget& target : std::ranges::equal_range(weak_targets_.items(), node, {}, &WeakTarget::leader)) {
      base::store_release<void*>(target.handle->target, nullptr);
    }
  }
  graph_.work_list().push(node);
}

void Unwinding::release(NodeId node) {
  if (--graph_.node(node).owners == 0) find_dead(node);
}

NodeId Unwinding::take_dead() {
  const NodeId node = graph_.work_list().pop();
  if ((graph_.flags(node) & Node::kHasDestructor) != 0) return node;
  release_edges(node);
  return kNoNode;
}

void Unwinding::release_edges(NodeId node) {
  const NodeId leader = graph_.leader_of(node);
  const bool is_pinned = (graph_.flags(leader) & Node::kPinned) != 0;
  graph_.for_each_edge(node, [&](NodeId to) TERN_UNCHECKED_LOCKING {
    if (graph_.leader_of(to) == leader) {
      release(to);
    } else if (!is_pinned) {
      release(graph_.leader_of(to));
    }
  });
}

void Unwinding::release_roots(FreedRoots freed, uint64_t listening) {
  const int64_t count = base::count_bits(freed.words);
  int64_t missed = count;
  if (listening != 0 && listening == listening_) {
    if (state_ != State::running && early_frees_.try_push(freed)) return;
    if (state_ == State::running) {
      root_edges_.remove(freed, [&](NodeId node) TERN_UNCHECKED_LOCKING {
        --missed;
        release(graph_.leader_of(node));
      });
    }
  }
  result_.roots_freed += count;
  result_.roots_missed += missed;
}

void Unwinding::release_hold(NodeId node, uint64_t cycle) {
  if (state_ == State::running && cycle == cycle_) release(node);
}

}  // namespace tern::gc
