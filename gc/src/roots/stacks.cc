#include "roots/stacks.h"

#include <algorithm>

#include "destroy/tally.h"
#include "tern/base/fatal.h"
#include "tern/base/fault_safe.h"
#include "tern/base/sanitizer.h"
#include "tern/base/small_pages.h"
#include "tern/base/sparse_table.h"
#include "tern/base/stack_walk.h"

namespace tern::gc {
namespace {

constexpr size_t kRootsPerChunk = 1 << 14;
constexpr size_t kMaxChunks = 1 << 13;
constexpr size_t kStacksPerJob = 128;
// Of a stack whose end is unknown, this much is scanned. It covers the runtime's own frames, which hold raw pointers.
constexpr size_t kForeignStackBytes = size_t{32} << 10;
// The barrier takes its slow path once for each such step that a stack's Ptrs go deeper.
constexpr size_t kDepthStep = 256;

constinit base::Lock lock;
struct Chunk {
  StackRoot roots[kRootsPerChunk];
  std::atomic<uint8_t> awake[kRootsPerChunk / kStacksPerJob];     // How many of each job's stacks are not dormant.
  std::atomic<uint64_t> stirred[kRootsPerChunk / kStacksPerJob];  // No earlier than any of their rounds.
};
Chunk* chunks[kMaxChunks];
std::atomic<uint32_t> root_count{0};
// The index, plus one, of the stack that each granule belongs to.
constinit base::SparseTable<uint32_t, std::countr_zero(StackRoot::kAlignment)> owners;
// Likewise, for the stacks that coarser granules fit. One of 8 MiB would take 512 bytes of the other table.
constexpr size_t kCoarseGranule = size_t{1} << 20;
constinit base::SparseTable<uint32_t, std::countr_zero(kCoarseGranule)> coarse_owners;
[[gnu::init_priority(101)]] const base::SmallPages small_pages(owners, coarse_owners);

// Zero if it is on none.
uint32_t owner_of(const void* slot) {
  const uint32_t* owner = coarse_owners.find(slot);
  if (owner == nullptr || *owner == 0) owner = owners.find(slot);
  return owner != nullptr ? *owner : 0;
}

// Threads and stacks keep only its low half.
std::atomic<uint64_t> all_rounds{0};
uint32_t current_round() { return static_cast<uint32_t>(all_rounds.load()); }
bool first_round = false;
uint32_t last_first_round = 0;
// A parked stack is due if it ran or was written at most this many rounds ago.
uint32_t due_age = 0;

StackRoot& root_at(size_t index) { return chunks[index / kRootsPerChunk]->roots[index % kRootsPerChunk]; }

std::atomic<uint8_t>& awake_near(size_t index) {
  return chunks[index / kRootsPerChunk]->awake[index % kRootsPerChunk / kStacksPerJob];
}

std::atomic<uint64_t>& stirred_near(size_t index) {
  return chunks[index / kRootsPerChunk]->stirred[index % kRootsPerChunk / kStacksPerJob];
}

// Call it before raising either of a stack's rounds to the current one.
void note_stirring(size_t index) {
  std::atomic<uint64_t>& stirred = stirred_near(index);
  const uint64_t round = all_rounds;
  for (uint64_t seen = stirred; seen < round && !stirred.compare_exchange_weak(seen, round);) {
  }
}

// Passes over whole jobs of stacks that cannot be due. A stack that wakes after this look is run by a thread that has
// answered the round, so it is not due either.
size_t skip_idle(size_t index, size_t end) {
  while (index < end && index % kStacksPerJob == 0 &&
         (awake_near(index) == 0 || std::min<uint64_t>(all_rounds - stirred_near(index), UINT32_MAX) > due_age)) {
    index += kStacksPerJob;
  }
  return index;
}

// The caller flushes the buffer.
void shade_frames(std::span<const std::byte> frames, ShadeBuffer& buffer) {
  visit_frames(frames, [&](const void* value) { buffer.queue(value); });
}

void count_scanned(std::span<const std::byte> frames) {
  if (first_round) mark_totals.stacks_scanned += std::ssize(frames);
}

// Visits `frames`, and the frames of ASan's that they lead to.
template <typename Visit>
void visit_with_fake_frames(std::span<const std::byte> frames, void* fake_stack, Visit&& visit) {
  visit(frames);
  if (fake_stack == nullptr) return;
  for (size_t at = 0; at + sizeof(void*) <= frames.size(); at += sizeof(void*)) {
    const auto fake = base::fake_frame_at(fake_stack, reinterpret_cast<void*>(base::racy_load(&frames[at])));
    if (!fake.empty()) visit(fake);
  }
}

// The innermost frames on a signal stack or another library's fiber.
[[gnu::noinline]] void visit_foreign_frames(const std::byte* low, FunctionRef<void(std::span<const std::byte>)> visit) {
  alignas(void*) std::byte copy[2 << 10];  // The caller may be on a small fiber itself.
  for (size_t done = 0; done < kForeignStackBytes; done += sizeof copy) {
    const std::span<const std::byte> part(low + done, sizeof copy);
    base::read_fault_safely({&part, 1}, copy);
    visit(copy);
  }
  base::fill(copy, sizeof copy, 0);  // It may lie on a stack that is scanned.
}

template <typename T>
void lower(std::atomic<T>& value, T to) {
  for (T seen = value.load(std::memory_order_relaxed); to < seen && !value.compare_exchange_weak(seen, to);) {
  }
}

std::byte* depth_of(const void* slot, base::StackBounds stack) {
  return std::max(base::align_down(static_cast<std::byte*>(const_cast<void*>(slot)), kDepthStep), stack.low);
}

}  // namespace

void Stacks::for_each_thread_range(base::Thread& thread, const base::Snapshot& snapshot,
                                   FunctionRef<void(std::span<const std::byte>)> visit) {
  auto* const root = thread.stack_root;
  if (snapshot.low == nullptr || (root != nullptr && tally_of(*root) != nullptr && !tally_of(*root)->has_objects))
    return;
  const void* const exposed = thread.exposed_object();
  visit(std::as_bytes(std::span(&exposed, 1)));
  visit_with_fake_frames(std::as_bytes(std::span(snapshot.registers.registers)), thread.fake_stack, visit);
  visit_with_fake_frames(snapshot.signal_frame, thread.fake_stack, visit);

  const base::StackBounds stack = thread.stack();
  const base::LiveFrames live = base::find_live_frames(snapshot.frame, stack);
  visit_with_fake_frames(live.signal_frame, thread.fake_stack, visit);
  const std::byte* low = live.low;
  if (stack.contains(snapshot.frame.sp)) {
    low = std::min<const std::byte*>(low, std::max(snapshot.low, stack.low));
  } else {
    visit_foreign_frames(snapshot.low, visit);
  }

  // The frames of a BlockingScope lie below its snapshot, and others may store Ptrs there.
  if (root != nullptr && thread.has_unpublished_frames()) {
    low = std::min<const std::byte*>(low, root->high_ - root->deepest_written_ * sizeof(void*));
  } else if (root != nullptr) {
    root->deepest_written_.store(0, std::memory_order_relaxed);
  }
  if (!live.are_all)
    low = std::min<const std::byte*>(low, root != nullptr ? root->deepest_ptr_.load() : thread.deepest_ptr());
  visit_with_fake_frames({low, stack.high}, thread.fake_stack, visit);
}

StackRoot& StackRoot::add(base::StackBounds mapping, std::byte* usable_high, std::byte* const* saved_sp) {
  const base::LockGuard guard(lock);
  const uint32_t index = root_count;
  TERN_CHECK(index < kRootsPerChunk * kMaxChunks);
  Chunk*& chunk = chunks[index / kRootsPerChunk];
  if (chunk == nullptr) chunk = static_cast<Chunk*>(base::map_zeroed(sizeof(Chunk)));
  auto* root = new (&root_at(index)) StackRoot;
  root->index_ = index;
  root->set_dormant(false);
  root->saved_sp_ = saved_sp;
  root->high_ = mapping.high;
  root->deepest_ptr_ = usable_high - kDepthStep;
  root->granules_ = (mapping.high - mapping.low) / kAlignment;
  const bool is_coarse = base::align_down(mapping.low, kCoarseGranule) == mapping.low &&
                         base::align_down(mapping.high, kCoarseGranule) == mapping.high;
  for (const std::byte* at = mapping.low; at < mapping.high; at += is_coarse ? kCoarseGranule : kAlignment) {
    base::store_release(is_coarse ? coarse_owners.touch(at) : owners.touch(at), index + 1);
  }
  root_count = index + 1;
  return *root;
}

void StackRoot::set_dormant(bool dormant) const { dormant ? --awake_near(index_) : ++awake_near(index_); }

void StackRoot::note_fake_stack(base::Thread& thread) {
  thread.fake_stack = base::current_fake_stack();
  if (auto* root = thread.stack_root) root->fake_stack_ = thread.fake_stack;
}

template <typename Visit>
void Stacks::for_each_range(const StackRoot& root, Visit visit) {
  const std::byte* low = sp_of(root);
  if (low == nullptr) return;
  const std::byte* const deepest_ptr = root.deepest_ptr_.load(std::memory_order_relaxed);
  if (root.thread_is_aside_) [[unlikely]] {
    low = deepest_ptr;  // It is not parked, so its saved pointer is stale.
  } else if (!root.mapping().contains(low)) [[unlikely]] {
    visit_foreign_frames(std::exchange(low, deepest_ptr), visit);
  } else if (deepest_ptr < low && !base::is_innermost_context(low, root.mapping())) {
    low = deepest_ptr;
  }
  visit_with_fake_frames({low, root.high_}, root.fake_stack_, visit);
}

void StackRoot::resume_slow(base::Thread& thread) {
  // A thread that has yet to answer the round will scan the goroutine when it does, or leave it due.
  if (is_marking(phase) && thread.round == current_round()) {
    ShadeBuffer& buffer = Mutator::of(thread).shaded;
    Stacks::for_each_range(*this, [&](std::span<const std::byte> frames) {
      shade_frames(frames, buffer);
      count_scanned(frames);
    });
    buffer.flush();
  }
  note_stirring(index_);
  round_.store(thread.round, std::memory_order_release);
}

const std::byte* Stacks::sp_of(const StackRoot& root) {
  return reinterpret_cast<const std::byte*>(base::racy_load(root.saved_sp_));
}

base::HandshakeOptions Stacks::begin_round(bool first, bool rescan_all) {
  first_round = first;
  ++all_rounds;
  due_age = 1;
  if (first) {
    // A thread may have had fresh objects before it answered the last cycle's first round.
    due_age = rescan_all ? UINT32_MAX : current_round() - last_first_round + 1;
    last_first_round = current_round();
  }
  return {.asks_all = rescan_all, .round = current_round()};
}

// A stack whose thread wakes is scanned by the closing round, unless that had begun. So it does not matter which of
// these stores the collector sees.
void Stacks::set_aside(base::Thread& thread, bool is_set_aside) {
  StackRoot* const root = thread.stack_root;
  if (root == nullptr) return;
  note_stirring(root->index_);
  root->round_ = thread.round;
  root->thread_is_aside_ = is_set_aside;
}

void Stacks::scan_thread(base::Thread& thread, const base::Snapshot& snapshot) {
  ShadeBuffer& buffer = Mutator::of(thread).shaded;
  for_each_thread_range(thread, snapshot, [&](std::span<const std::byte> frames) {
    visit_frames(frames, [&](const void* value) { buffer.queue_for_collector(value); });
    count_scanned(frames);
  });
  buffer.flush();
  if (first_round && snapshot.low != nullptr) ++mark_totals.threads_scanned;
  thread.round = current_round();
  if (auto* root = thread.stack_root) {
    note_stirring(root->index_);
    root->round_.store(thread.round);
  }
}

// A stack that has stood still since before the last cycle leads only to old objects, and marks last until the next
// full cycle. While marking, a write from another goroutine is shaded.
bool Stacks::is_due(const StackRoot& root) {
  const uint32_t round = current_round();
  const uint32_t ran = round - root.round_.load(std::memory_order_acquire);
  return ran != 0 && ((ran <= due_age && !root.thread_is_aside_) ||
                      (first_round && round - root.written_.load(std::memory_order_relaxed) <= due_age));
}

void Stacks::scan_some_parked(Marker& marker, size_t first) {
  const size_t roots = root_count;
  first = skip_idle(first, roots);
  const size_t end = std::min(first + kStacksPerJob, roots);
  if (end < roots) marker.add(Job::stacks, end);
  // Each stack is a miss in the cache and the TLB, so ask for all before reading any.
  const StackRoot* due[kStacksPerJob];
  size_t count = 0;
  for (size_t index = first; index < end; ++index) {
    if (!is_due(root_at(index))) continue;
    due[count] = &root_at(index);
    __builtin_prefetch(sp_of(*due[count++]));
  }
  if (count == 0) return;
  const base::Nanos begin = base::now();
  int64_t scanned = 0;
  for (const StackRoot* root : std::span(due, count)) {
    for_each_range(*root, [&](std::span<const std::byte> frames) {
      visit_frames(frames, [&](const void* value) { marker.add(reinterpret_cast<Work>(value)); });
      scanned += std::ssize(frames);
    });
  }
  mark_totals.stacks_scanned += scanned;
  mark_totals.parked_time += base::now() - begin;
}

void Stacks::rescan_parked(ShadeBuffer& buffer) {
  for (size_t index = 0, end = root_count; (index = skip_idle(index, end)) < end; ++index) {
    if (!is_due(root_at(index))) continue;
    for_each_range(root_at(index), [&](std::span<const std::byte> frames) { shade_frames(frames, buffer); });
  }
  buffer.flush();
}

void Stacks::note_own_write(base::Thread& thread, const void* slot) {
  if (thread.in_blocking_scope()) thread.expose_slot(slot);
  if (slot >= thread.deepest_ptr()) return;
  thread.deepen_stack(depth_of(slot, thread.stack()));
  if (auto* root = thread.stack_root) lower(root->deepest_ptr_, thread.deepest_ptr());
}

bool Stacks::note_write(const base::Thread& writer, const void* slot) {
  const uint32_t owner = owner_of(slot);
  if (owner == 0) return false;
  StackRoot& root = root_at(owner - 1);
  if (root.written_.load(std::memory_order_relaxed) != writer.round) {
    note_stirring(root.index_);
    root.written_.store(writer.round, std::memory_order_release);
  }
  lower(root.deepest_ptr_, depth_of(slot, root.mapping()));
  const auto depth = static_cast<uint32_t>((root.high_ - static_cast<const std::byte*>(slot)) / sizeof(void*));
  uint32_t deepest = root.deepest_written_.load(std::memory_order_relaxed);
  while (depth > deepest && !root.deepest_written_.compare_exchange_weak(deepest, depth)) {
  }
  return true;
}

void Stacks::for_each_parked(FunctionRef<void(std::span<const std::byte>, bool)> visit) {
  for (size_t index = 0; index < root_count; ++index) {
    const StackRoot& root = root_at(index);
    if (root.thread_is_aside_) continue;
    for_each_range(root, [&](std::span<const std::byte> frames) { visit(frames, root.round_ != current_round()); });
  }
}

}  // namespace tern::gc
