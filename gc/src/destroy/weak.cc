// A handle is a pointer-free managed object, so the marker does not follow it. The table keeps it alive for as long
// as its target is, and Weaks do after that.
#include "tern/gc/weak.h"

#include <deque>
#include <unordered_map>

#include "destroy/unwinding.h"
#include "destroy/weak_table.h"
#include "mark/mutator.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/make.h"

namespace tern::gc {

namespace {

// Addresses are stored inverted, or the table's words could be taken for pointers: in a heap snapshot, or where a Ptr
// lay before, in a block whose free was not seen.
using Hidden = uintptr_t;
Hidden hide(const void* address) { return ~reinterpret_cast<uintptr_t>(address); }
template <typename T>
T* reveal(Hidden hidden) {
  return reinterpret_cast<T*>(~hidden);
}

struct alignas(base::kCacheLine) Shard {
  base::Lock lock;
  std::unordered_map<Hidden, Hidden> handles TERN_GUARDED_BY(lock);
  // Only these targets can die in a minor cycle. Unlike a vector, it shrinks.
  std::deque<Hidden> recent TERN_GUARDED_BY(lock);
};
constexpr size_t kShards = 32;
std::atomic<bool> any_handle{false};

std::span<Shard> shards() {
  static auto* const all = new Shard[kShards];
  return {all, kShards};
}

Shard& shard_of(const void* address) {
  return shards()[(reinterpret_cast<uintptr_t>(address) >> heap::kPageShift) % kShards];
}

// Returns whether the entry stays.
bool settle(Hidden target, Hidden hidden_handle) {
  auto* handle = reveal<WeakHandle>(hidden_handle);
  if (is_suspect(reveal<void>(target))) {
    unwinding.note_weak(*handle, reveal<void>(target));
  } else if (!is_marked(reveal<void>(target))) {
    base::store_release<void*>(handle->target, nullptr);
    return false;
  }
  const heap::Slot slot = heap::find_slot(handle);
  if (is_unmarked(*slot.mark, current_mark())) mark_totals.marked += slot.small_size;
  *slot.mark = current_mark();
  return true;
}

}  // namespace

Ptr<WeakHandle> weak_handle_for(const void* address) {
  if (address == nullptr) return nullptr;
  const base::RacesIgnored ignored;
  remember_value(address);  // A suspect must not die with a Weak that the graph does not know of.
  Shard& shard = shard_of(address);
  any_handle = true;
  Ptr<WeakHandle> handle;
  for (;;) {
    {
      const base::RuntimeScope scope;
      const base::LockGuard guard(shard.lock);
      if (const auto found = shard.handles.find(hide(address)); found != shard.handles.end()) {
        return {Adopt{}, reveal<WeakHandle>(found->second)};
      }
      if (handle) {
        shard.recent.push_back(hide(address));
        shard.handles.emplace(hide(address), hide(handle.get()));
        return handle;
      }
    }
    handle = make<WeakHandle>(const_cast<void*>(address));  // Not under the lock: it may wait for a cycle.
  }
}

// Loading the target is the one way to reach an object that no root leads to. In a RuntimeScope, the collector can
// get no further than the next handshake, so only a closing round that this thread has answered is a danger.
void lock_weak(const WeakHandle& handle, Ptr<void>& result) {
  const base::RuntimeScope scope;
  for (;;) {
    const Phase seen = phase;
    void* const target = __atomic_load_n(&handle.target, __ATOMIC_ACQUIRE);
    if (target == nullptr) return;
    const heap::Slot slot = heap::find_slot(target);
    const uint8_t mark = slot ? base::load_relaxed(*slot.mark) : uint8_t{heap::kFree};
    std::atomic_thread_fence(std::memory_order_acquire);  // The mark is read before the phase is read again.
    const bool marked = heap::survives(mark, current_mark());
    if (!marked && seen == Phase::closing) veto_close();
    // Once finishing is over the slot may be reused, and its mark says nothing.
    if (phase != seen || (!marked && seen == Phase::closing)) continue;
    if (mark == heap::kSuspect && seen != Phase::marking) {
      result = Ptr<void>(Adopt{}, unwinding.pin_target(scope.thread(), handle));
    } else if (marked || seen != Phase::finishing) {
      // A suspect that died after the load has had its handle emptied before its mark changed.
      result = Ptr<void>(Adopt{}, __atomic_load_n(&handle.target, __ATOMIC_ACQUIRE));
    }
    return;
  }
}

void forget_weak_handle(const void* address) {
  Shard& shard = shard_of(address);
  const base::LockGuard guard(shard.lock);
  shard.handles.erase(hide(address));
}

// Allocates nothing, because memory may have run out.
void clear_weak_handles(bool minor) {
  if (!any_handle) return;
  for (Shard& shard : shards()) {
    const base::LockGuard guard(shard.lock);
    if (!minor) std::erase_if(shard.handles, [](const auto& entry) { return !settle(entry.first, entry.second); });
    auto still_young = shard.recent.begin();
    for (const Hidden target : shard.recent) {
      const auto entry = shard.handles.find(target);
      if (entry == shard.handles.end()) continue;
      if (!settle(target, entry->second)) shard.handles.erase(entry);
      if (*heap::find_slot(reveal<void>(target)).mark == heap::kFresh) *still_young++ = target;
    }
    shard.recent.erase(still_young, shard.recent.end());
  }
}

}  // namespace tern::gc
