#include "destroy/destructors.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "mark/mutator.h"
#include "mark/phase.h"
#include "pacing/collector.h"
#include "roots/stacks.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/internal/host.h"
#include "tern/heap/free_observer.h"

namespace tern::gc {

// Objects that wait in the queue are traced as dying. Once a chunk is active they are roots, because a goroutine may
// be moving their members about. Any goroutine may take the next object, so a blocked one holds up no others.
struct DestructorChunk {
  static constexpr size_t kCapacity = 507;

  DestructorChunk* next = nullptr;
  uint64_t cycle = 0;
  size_t count = 0;
  std::atomic<size_t> taken{0};
  int runners = 0;
  std::byte* slots[kCapacity];  // Null once destroyed.
};

namespace {

constexpr base::Nanos kTendInterval = 4 * base::kMillisecond;
// Goroutines that start fewer destructors than this in an interval, each, are slow or blocked.
constexpr uint64_t kBriskRate = 64;
constexpr int kMaxRunners = 4096;
constexpr uint64_t kNoCycle = std::numeric_limits<uint64_t>::max();

using Chunk = DestructorChunk;

constinit Recycler<Chunk> chunks;
constinit base::Lock lock;
Chunk* queue_head TERN_GUARDED_BY(lock) = nullptr;
Chunk* queue_tail TERN_GUARDED_BY(lock) = nullptr;
Chunk* active TERN_GUARDED_BY(lock) = nullptr;
int runners = 0;  // Changed under the lock. A goroutine that is one of them needs none to see that it is not zero.
int runners_not_begun TERN_GUARDED_BY(lock) = 0;

std::atomic<uint64_t> oldest_cycle{kNoCycle};
std::atomic<uint64_t> queued_count{0};
std::atomic<uint64_t> run_count{0};
std::atomic<size_t> bytes_freed{0};
std::atomic<size_t> roots_freed{0};
std::atomic<bool> stopped{false};
constinit base::Signal progress;

heap::Lane& lane_of(const std::byte* slot) {
  return heap::Lane::at(heap::page_entry(heap::arena.offset_of(slot) >> heap::kPageShift).lane());
}

void update_oldest_cycle() TERN_REQUIRES(lock) {
  uint64_t oldest = queue_head != nullptr ? queue_head->cycle : kNoCycle;
  for (const Chunk* chunk = active; chunk != nullptr; chunk = chunk->next) oldest = std::min(oldest, chunk->cycle);
  oldest_cycle = oldest;
}

// Only the newest active chunk can have objects left, as no other is activated until it has none.
bool active_has_untaken() TERN_REQUIRES(lock) { return active != nullptr && active->taken < active->count; }
bool none_can_begin() TERN_REQUIRES(lock) { return stopped || (queue_head == nullptr && !active_has_untaken()); }

Chunk* enter_chunk(base::Thread& thread) TERN_REQUIRES(lock) {
  if (!active_has_untaken()) {
    // In a RuntimeScope, a cycle that is marking cannot close without this thread's next handshake. One that is
    // further on is about to trace the queue, and starts new goroutines afterwards.
    const Phase now = phase;
    if (queue_head == nullptr || (now != Phase::idle && now != Phase::marking)) return nullptr;
    Chunk* chunk = std::exchange(queue_head, queue_head->next);
    chunk->next = std::exchange(active, chunk);
    if (now == Phase::marking) {
      for (const std::byte* slot : std::span(chunk->slots, chunk->count)) Mutator::of(thread).shaded.shade(slot);
    }
  }
  ++active->runners;
  return active;
}

void leave_chunk(Chunk* chunk) TERN_REQUIRES(lock) {
  if (--chunk->runners > 0 || chunk->taken < chunk->count) return;
  Chunk** link = &active;
  while (*link != chunk) link = &(*link)->next;
  *link = chunk->next;
  chunks.give(chunk);
  update_oldest_cycle();
}

// Learns what the objects of a type own, from a series of them.
void learn_owned_bytes(heap::Lane& lane, size_t objects, size_t bytes) {
  constexpr size_t kMemory = 8;  // The old estimate weighs as much as this many objects.
  const size_t old = lane.owned_bytes.load(std::memory_order_relaxed);
  const size_t estimate = old == 0 ? bytes / objects : (old * kMemory + bytes) / (kMemory + objects);
  if (estimate != old) lane.owned_bytes.store(estimate, std::memory_order_relaxed);
}

void run_chunk(Chunk& chunk, DestructorTally& tally) {
  constexpr size_t kPrefetchDistance = 8;
  heap::Lane* series_lane = nullptr;
  size_t series_length = 0;
  const auto end_series = [&] {
    if (series_length == 0) return;
    learn_owned_bytes(*series_lane, std::exchange(series_length, 0), tally.bytes_freed);
    bytes_freed += std::exchange(tally.bytes_freed, 0);
    roots_freed += std::exchange(tally.roots_freed, 0);
  };
  for (size_t index = 0; !stopped && (index = chunk.taken++) < chunk.count;) {
    std::byte* const slot = chunk.slots[index];
    __builtin_prefetch(chunk.slots[std::min(index + kPrefetchDistance, chunk.count - 1)]);
    heap::Lane& lane = lane_of(slot);
    if (&lane != series_lane) end_series();
    series_lane = &lane;
    ++series_length;
    heap::free_interest()->every_block = 1;
    lane.kind().destroy(lane.object_in(slot));
    heap::free_interest()->every_block = 0;
    lane.life_of(slot) = heap::kDestroyed;
    base::store_release<std::byte*>(chunk.slots[index], nullptr);
    ++run_count;
  }
  end_series();
}

void run_destructors() {
  DestructorTally tally;
  DestructorTally*& registered = Stacks::tally_of(*base::Thread::current()->stack_root);
  registered = &tally;
  for (Chunk* chunk = nullptr;;) {
    {
      const base::RuntimeScope scope;
      const base::LockGuard guard(lock);
      if (chunk != nullptr) {
        leave_chunk(chunk);
      } else {
        --runners_not_begun;
      }
      chunk = stopped ? nullptr : enter_chunk(scope.thread());
      if (chunk == nullptr) --runners;
    }
    progress.notify_all();
    if (chunk == nullptr) break;
    base::race_acquire(&phase);
    run_chunk(*chunk, tally);
    base::race_release(&progress);
  }
  registered = nullptr;
  wake_collector();
}

}  // namespace

DestructorTally* running_destructor_tally() {
  if (base::load_relaxed(runners) == 0) return nullptr;
  const base::Thread* thread = base::Thread::current();
  if (thread == nullptr || thread->stack_root == nullptr) return nullptr;
  return Stacks::tally_of(*thread->stack_root);
}

DestructorCounts destructor_counts() {
  const uint64_t run = run_count;
  return {queued_count, run, {bytes_freed, roots_freed}};
}

void add_destructor_roots(Marker& marker) {
  const base::LockGuard guard(lock);
  for (const Chunk* chunk = active; chunk != nullptr; chunk = chunk->next) {
    for (size_t i = 0; i < chunk->count; ++i) {
      if (const uintptr_t slot = base::racy_load(&chunk->slots[i])) marker.add(slot);
    }
  }
}

void DestructorBatch::add(std::byte* slot) {
  if (tail_ == nullptr || tail_->count == Chunk::kCapacity) {
    Chunk* chunk = chunks.take();
    chunk->cycle = cycle_;
    (tail_ != nullptr ? tail_->next : head_) = chunk;
    tail_ = chunk;
  }
  tail_->slots[tail_->count++] = slot;
  ++count_;
}

void DestructorBatch::enqueue() {
  if (head_ == nullptr) return;
  queued_count += count_;
  const base::LockGuard guard(lock);
  (queue_head != nullptr ? queue_tail->next : queue_head) = head_;
  queue_tail = tail_;
  update_oldest_cycle();
}

// Without the lock, which goroutines need meanwhile. They only read the queue in this phase.
void for_each_queued(FunctionRef<void(std::span<std::byte* const>)> visit) TERN_UNCHECKED_LOCKING {
  for (const Chunk* chunk = queue_head; chunk != nullptr; chunk = chunk->next) visit({chunk->slots, chunk->count});
}

base::Nanos tend_destructors() {
  static base::Nanos next_look = 0;
  static uint64_t run_at_last_look = 0;
  const base::Nanos time = base::now();
  int wanted = 0;
  {
    const base::LockGuard guard(lock);
    if (none_can_begin()) return base::kForever;
    if (runners > 0 && time < next_look) return next_look;
    const bool sluggish = runners_not_begun == 0 && run_count - run_at_last_look < kBriskRate * runners;
    wanted = runners == 0 ? 1 : sluggish ? std::min(runners, kMaxRunners - runners) : 0;
    runners += wanted;
    runners_not_begun += wanted;
  }
  run_at_last_look = run_count;
  next_look = time + kTendInterval;
  while (wanted-- > 0) host().spawn("destructors", run_destructors);
  base::Thread::detach();
  return next_look;
}

bool destructors_have_all_begun() {
  const base::LockGuard guard(lock);
  return none_can_begin();
}

void stop_destructors() { stopped = true; }

bool destructors_are_done(uint64_t cycle) { return oldest_cycle > cycle || stopped; }

void wait_for_destructors(uint64_t cycle, base::Nanos patience, base::Nanos deadline) {
  for (uint64_t seen = kNoCycle; seen != run_count && base::now() < deadline;) {
    seen = run_count;
    if (progress.wait([&] { return destructors_are_done(cycle); }, std::min(base::now() + patience, deadline))) break;
  }
  base::race_acquire(&progress);
}

}  // namespace tern::gc
