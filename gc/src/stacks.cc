#include "stacks.h"

#include <algorithm>
#include <mutex>

#include "conservative.h"
#include "tern/base/fatal.h"
#include "tern/base/sanitizer.h"
#include "tern/base/sparse_table.h"

namespace tern::gc {
namespace {

constexpr size_t kRootsPerChunk = 1 << 14;
constexpr size_t kMaxChunks = 1 << 13;
constexpr size_t kStacksPerJob = 128;
// Covers a signal's frame with the largest vector registers, and the frames just above it.
constexpr size_t kForeignStackBytes = size_t{32} << 10;

constinit base::Lock lock;
StackRoot* chunks[kMaxChunks];
std::atomic<uint32_t> root_count{0};
// The index, plus one, of the stack that each granule belongs to.
constinit base::SparseTable<uint32_t, std::countr_zero(StackRoot::kAlignment)> owners;

std::atomic<uint32_t> current_round{0};
bool first_round = false;
bool rescan_all_stacks = false;

StackRoot& root_at(size_t index) { return chunks[index / kRootsPerChunk][index % kRootsPerChunk]; }

void shade_frames(std::span<const std::byte> frames, ShadeBuffer& buffer) {
  visit_pointers(frames, Words::raw, [&](const void*, const void* value) { buffer.shade(value); });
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

void visit_fault_safely(const std::byte* start, const std::byte* end,
                        FunctionRef<void(std::span<const std::byte>)> visit) {
  alignas(void*) std::byte copy[1024];
  for (; start < end; start += sizeof copy) {
    const std::span<const std::byte> part(start, std::min<size_t>(sizeof copy, end - start));
    base::read_fault_safely({&part, 1}, copy);
    visit({copy, part.size()});
  }
}

}  // namespace

void for_each_thread_range(base::Thread& thread, const base::Snapshot& snapshot,
                           FunctionRef<void(std::span<const std::byte>)> visit) {
  if (snapshot.sp == nullptr) return;
  const void* const exposed = thread.exposed_object();
  visit(std::as_bytes(std::span(&exposed, 1)));
  visit_with_fake_frames(std::as_bytes(std::span(snapshot.registers.registers)), thread.fake_stack, visit);
  const base::StackBounds stack = thread.stack();
  if (stack.contains(snapshot.sp)) return visit_with_fake_frames({snapshot.sp, stack.high}, thread.fake_stack, visit);
  // On a signal stack or another library's fiber, whose Ptrs have cards. How much of its own stack is live is unknown.
  visit_fault_safely(snapshot.sp, snapshot.sp + kForeignStackBytes, visit);
  visit_fault_safely(stack.low, stack.high, visit);
}

StackRoot& StackRoot::add(base::StackBounds mapping, std::byte* const* saved_sp) {
  const std::lock_guard guard(lock);
  const uint32_t index = root_count;
  TERN_CHECK(index < kRootsPerChunk * kMaxChunks);
  StackRoot*& chunk = chunks[index / kRootsPerChunk];
  if (chunk == nullptr) chunk = static_cast<StackRoot*>(base::map_zeroed(kRootsPerChunk * sizeof(StackRoot)));
  auto* root = new (&root_at(index)) StackRoot;
  root->saved_sp_ = saved_sp;
  root->high_ = mapping.high;
  for (const std::byte* at = mapping.low; at < mapping.high; at += kAlignment) {
    base::store_release(owners.touch(at), index + 1);
  }
  root_count = index + 1;
  return *root;
}

void StackRoot::note_fake_stack(base::Thread& thread) {
  thread.fake_stack = base::current_fake_stack();
  if (auto* root = static_cast<StackRoot*>(thread.stack_record)) root->fake_stack_ = thread.fake_stack;
}

template <typename Visit>
void Stacks::for_each_range(const StackRoot& root, Visit visit) {
  visit_with_fake_frames(frames_of(root), root.fake_stack_, visit);
}

void StackRoot::resume_slow(base::Thread& thread) {
  // A thread that has yet to answer the round will scan the goroutine when it does, or leave it due.
  if (is_marking(phase) && thread.round == current_round) {
    Stacks::for_each_range(*this, [&](std::span<const std::byte> frames) {
      shade_frames(frames, Mutator::of(thread).shaded);
      if (first_round) mark_totals.stacks_scanned += std::ssize(frames);
    });
  }
  round_.store(thread.round, std::memory_order_release);
}

std::span<const std::byte> Stacks::frames_of(const StackRoot& root) {
  const auto* sp = reinterpret_cast<const std::byte*>(base::racy_load(root.saved_sp_));
  if (sp == nullptr) return {};
  return {sp, root.high_};
}

void Stacks::begin_round(bool first, bool rescan_all) {
  first_round = first;
  rescan_all_stacks = rescan_all;
  ++current_round;
}

void Stacks::scan_thread(base::Thread& thread, const base::Snapshot& snapshot) {
  ShadeBuffer& buffer = Mutator::of(thread).shaded;
  for_each_thread_range(thread, snapshot, [&](std::span<const std::byte> frames) {
    shade_frames(frames, buffer);
    if (first_round) mark_totals.stacks_scanned += std::ssize(frames);
  });
  buffer.flush();
  thread.round = current_round;
  if (auto* root = static_cast<StackRoot*>(thread.stack_record)) root->round_.store(thread.round);
}

// A stack that last ran before the previous round was scanned by that round as it stands now, and marks last until
// the next full cycle. While marking, a write from another goroutine is shaded; before, it sets a flag.
bool Stacks::is_due(StackRoot& root) {
  const bool written = first_round && root.written_.load(std::memory_order_relaxed) && root.written_.exchange(false);
  const uint32_t rounds_ago =
      current_round.load(std::memory_order_relaxed) - root.round_.load(std::memory_order_acquire);
  return rounds_ago == 1 || (rounds_ago > 1 && (written || rescan_all_stacks));
}

void Stacks::scan_some_parked(Marker& marker, size_t first) {
  const size_t end = std::min<size_t>(first + kStacksPerJob, root_count);
  if (end < root_count) marker.add(Job::stacks, end);
  // Each stack is a miss in the cache and the TLB, so ask for all before reading any.
  const StackRoot* due[kStacksPerJob];
  size_t count = 0;
  for (size_t index = first; index < end; ++index) {
    if (!is_due(root_at(index))) continue;
    due[count] = &root_at(index);
    __builtin_prefetch(frames_of(*due[count++]).data());
  }
  int64_t scanned = 0;
  for (const StackRoot* root : std::span(due, count)) {
    for_each_range(*root, [&](std::span<const std::byte> frames) {
      visit_pointers(frames, Words::raw,
                     [&](const void*, const void* value) { marker.add(reinterpret_cast<Work>(value)); });
      scanned += std::ssize(frames);
    });
  }
  if (scanned != 0) mark_totals.stacks_scanned += scanned;
}

void Stacks::rescan_parked(ShadeBuffer& buffer) {
  for (size_t index = 0, end = root_count; index < end; ++index) {
    if (!is_due(root_at(index))) continue;
    for_each_range(root_at(index), [&](std::span<const std::byte> frames) { shade_frames(frames, buffer); });
  }
  buffer.flush();
}

bool Stacks::note_write(const void* slot) {
  const uint32_t* owner = owners.find(slot);
  if (owner == nullptr || *owner == 0) return false;
  std::atomic<bool>& written = root_at(*owner - 1).written_;
  if (!written.load(std::memory_order_relaxed)) written.store(true, std::memory_order_release);
  return true;
}

void Stacks::for_each_parked(FunctionRef<void(std::span<const std::byte>, bool)> visit) {
  for (size_t index = 0; index < root_count; ++index) {
    visit(frames_of(root_at(index)), root_at(index).round_ != current_round);
  }
}

}  // namespace tern::gc
