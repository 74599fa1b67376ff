#include "destroy/unwinding.h"

#include <algorithm>

#include "destroy/dead_slots.h"
#include "destroy/tally.h"
#include "mark/phase.h"

namespace tern::gc {

constinit Unwinding unwinding;

void Unwinding::begin(uint64_t cycle) {
  set_barrier_flag(kBarrierWatches, true);
  listening_ = cycle;
}

int64_t Unwinding::record_suspects(ShadeBuffer& shaded, bool minor) {
  const auto keep_alive = [&](const void* object) { shaded.shade(object); };
  scan_roots_in_blocks(minor, [&](const void* word, const void* value) {
    const NodeId node = graph_.record(value, keep_alive);
    if (node != kNoNode && !root_edges_.add(word, node)) keep_alive(value);
  });
  shaded.flush();
  return graph_.bytes();
}

void Unwinding::note_weak(WeakHandle& handle, const void* target) {
  if (!weak_targets_.try_push({kNoNode, &handle, target})) lost_a_weak_ = true;
}

int64_t Unwinding::record_dying(Marker& marker) {
  const int64_t suspect_bytes = graph_.bytes();
  first_dying_ = graph_.end();
  const auto keep_alive = [&](const void* object) { marker.add(reinterpret_cast<Work>(object)); };
  marker.keep_work_private(true);
  for_each_unreached(heap::kDestructors, [&](const heap::Lane& lane, std::byte* slot, size_t /*size*/) {
    if (lane.life_of(slot) == heap::kAlive) graph_.record(slot, keep_alive);
  });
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
  for (const RootWords freed : early_frees_.items()) release_roots(freed, listening_);
  early_frees_.truncate(0);
}

void Unwinding::stop() {
  state_ = State::recording;
  listening_ = 0;
  set_barrier_flag(kBarrierWatches, false);
}

Unwound Unwinding::settle() {
  const int64_t dead_bytes = graph_.settle_marks(current_mark(), std::exchange(first_dying_, kNoneDying));
  for (const WeakTarget& target : weak_targets_.items()) {
    if ((graph_.flags(target.leader) & Node::kDead) != 0) forget_weak_handle(target.address);
  }
  for (const std::byte* const object : scratch_.items())
    base::store_release<uint8_t>(*heap::find_slot(object).mark, heap::kYoung);
  scratch_.truncate(0);
  graph_.clear();
  root_edges_.clear();
  weak_targets_.truncate(0);
  watches_ = lost_a_weak_ = false;
  const base::LockGuard guard(destructor_lock);
  result_.bytes = dead_bytes - std::exchange(dying_bytes_, 0);
  return std::exchange(result_, {});
}

void Unwinding::release_memory() {
  graph_.release_memory();
  root_edges_.release_memory();
  weak_targets_.release();
  scratch_.release();
  unscanned_scratch_.release();
  const base::LockGuard guard(destructor_lock);
  early_frees_.release();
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

void Unwinding::release_roots(RootWords freed, uint64_t listening) {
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

void Unwinding::apply(DestructorTally& tally) {
  const bool has_passed_on = std::ranges::any_of(tally.written.items(), has_any_root);
  for (const DestructorTally::Release& noted : tally.releases.items()) {
    if (noted.held == kNoNode) {
      release_roots(noted.roots, noted.cycle);
    } else if (state_ == State::running && noted.cycle == cycle_) {
      if (has_passed_on) graph_.flags(noted.held) |= Node::kPinned;
      release(noted.held);
    }
  }
  tally.releases.truncate(0);
  tally.written.truncate(0);
  tally.holder = 0;
}

}  // namespace tern::gc
