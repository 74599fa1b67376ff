// Pool's slow paths, and its ageing. internal/pool_core.h says why they are correct.
#include <algorithm>
#include <bit>
#include <new>

#include "collections/pool_ageing.h"
#include "tern/base/internal/os.h"
#include "tern/base/lock.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/atomic_ptr.h"
#include "tern/gc/internal/pool_core.h"
#include "tern/gc/make.h"

namespace tern::gc {
namespace {

constexpr uint32_t kFewestShards = 8;
// Threads beyond this share stacks, so that a miss stays cheap beside thousands of blocked threads.
constexpr uint32_t kMostStacks = 64;

// The pools that have a current generation are in lists[newer], and those with a victim in the other list. Two lists
// that swap roles need no unlinking, which the collector's thread could not do: it may not store a Ptr.
struct Ageing {
  base::Lock lock;
  Ptr<PoolState> lists[2] TERN_GUARDED_BY(lock);
  int newer TERN_GUARDED_BY(lock) = 0;
};
constinit Ageing ageing;

template <typename T>
Ptr<T> hold(const PoolLink<T>& link) {
  const RegisterScope scope;
  return {Adopt{}, link.load()};
}

Ptr<void> take_slot(PoolShard& shard) {
  if (shard.slot.load() == nullptr) return nullptr;
  const RegisterScope scope;
  void* const item = shard.slot.address.exchange(nullptr, std::memory_order_acquire);
  base::race_acquire(&shard.slot);  // TSan sees the inline path's atomics, but not these.
  return {Adopt{}, item};
}

// Calls `use(stack)` on each stack that is free, from the thread's own on, until it returns true.
template <typename Use>
void try_stacks(PoolGeneration& generation, uint32_t index, bool only_stocked, Use use) {
  const uint32_t count = std::min(generation.shard_count, kMostStacks);
  for (uint32_t i = 0; i < count; ++i) {
    PoolShard& shard = generation.shards()[(index + i) & (count - 1)];
    if (only_stocked && !shard.stocked.load(std::memory_order_relaxed)) continue;
    if (shard.locked.exchange(true, std::memory_order_acquire)) continue;
    base::race_acquire(&shard.locked);
    const Rollback unlock([&] {
      base::race_release(&shard.locked);
      shard.stocked.store(!shard.stack.empty(), std::memory_order_relaxed);
      shard.locked.store(false, std::memory_order_release);
    });
    if (use(shard.stack)) return;
  }
}

Ptr<void> take_from(PoolGeneration& generation, uint32_t index, bool is_victim) {
  Ptr<void> item;
  if (index < generation.shard_count) item = take_slot(generation.shards()[index]);
  if (item) return item;
  try_stacks(generation, index, /*only_stocked=*/true, [&](Vector<Ptr<void>>& stack) {
    if (stack.empty()) return false;
    item = stack.back();
    stack.pop_back();
    return true;
  });
  while (!item && is_victim && generation.slots_robbed.load(std::memory_order_relaxed) < generation.shard_count) {
    const uint32_t next = generation.slots_robbed.fetch_add(1, std::memory_order_relaxed);
    if (next < generation.shard_count) item = take_slot(generation.shards()[next]);
  }
  return item;
}

Ptr<PoolGeneration> make_generation(uint32_t shard_count) {
  static_assert(sizeof(PoolGeneration) == sizeof(PoolShard));
  const Ptr<PoolShard> array = allocate_array<PoolShard>(shard_count + 1, Contents::pointers);
  for (uint32_t i = 1; i <= shard_count; ++i) new (array.get() + i) PoolShard();
  return {Adopt{}, new (array.get()) PoolGeneration{.shard_count = shard_count, .smaller = nullptr}};
}

}  // namespace

// That thread is not attached and must stay so: this may null Ptrs and move plain words, but not store a Ptr.
void age_pools() {
  const base::LockGuard guard(ageing.lock);
  const int newer = ageing.newer;
  const int older = 1 - newer;
  for (Ptr<PoolState>* link = &ageing.lists[older]; *link;) {
    PoolState* const pool = link->get();
    pool->victim.address.store(nullptr, std::memory_order_relaxed);
    new (link) Ptr<PoolState>();  // Unlike an assignment, it never runs the barrier.
    link = &pool->next[older];
  }
  for (PoolState* pool = ageing.lists[newer].get(); pool != nullptr; pool = pool->next[newer].get()) {
    pool->retiring = pool->current.address.exchange(nullptr);
  }
  if (ageing.lists[newer]) base::fence_all_threads();
  for (PoolState* pool = ageing.lists[newer].get(); pool != nullptr; pool = pool->next[newer].get()) {
    pool->victim.address.store(std::exchange(pool->retiring, nullptr), std::memory_order_release);
  }
  ageing.newer = older;
}

Ptr<void> PoolCore::take_slow() {
  const uint32_t index = base::Thread::attach().index();
  const Ptr<PoolState> state = hold(state_);
  if (!state) return nullptr;
  for (const bool is_victim : {false, true}) {
    Ptr<PoolGeneration> generation = hold(is_victim ? state->victim : state->current);
    for (; generation; generation = generation->smaller) {
      if (Ptr<void> item = take_from(*generation, index, is_victim)) return item;
    }
  }
  return nullptr;
}

void PoolCore::put_slow(void* item) {
  const Ptr<void> held(Adopt{}, item);
  const uint32_t index = base::Thread::attach().index();
  const Ptr<PoolGeneration> generation = generation_for(index);
  if (PoolLink<void>& slot = generation->shards()[index].slot; slot.load() == nullptr) {
    base::race_release(&slot);
    return slot.store(item);
  }
  try_stacks(*generation, index, /*only_stocked=*/false, [&](Vector<Ptr<void>>& stack) {
    stack.push_back(held);
    return true;
  });
}

// The current generation, made or replaced if it has no shard for `index`.
Ptr<PoolGeneration> PoolCore::generation_for(uint32_t index) {
  Ptr<PoolState> state = hold(state_);
  if (state) {
    if (Ptr<PoolGeneration> current = hold(state->current); current && index < current->shard_count) return current;
  } else {
    state = make<PoolState>();
  }
  Ptr<PoolGeneration> fresh = make_generation(std::max(kFewestShards, std::bit_ceil(index + 1)));

  const base::RuntimeScope scope;
  const base::LockGuard guard(ageing.lock);
  if (state_.load() == nullptr) state_.store(state.get());
  state = hold(state_);
  fresh->smaller = hold(state->current);
  if (!fresh->smaller) {
    state->next[ageing.newer] = ageing.lists[ageing.newer];
    ageing.lists[ageing.newer] = state;
  } else if (index < fresh->smaller->shard_count) {
    return fresh->smaller;
  }
  state->current.store(fresh.get());
  return fresh;
}

}  // namespace tern::gc
