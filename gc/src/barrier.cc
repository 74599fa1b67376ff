#include "tern/gc/barrier.h"

#include "checkpoint.h"
#include "mutator.h"
#include "stacks.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/atomic_ptr.h"
#include "unmanaged_roots.h"
#include "verifier.h"

namespace tern::gc {

constinit BarrierFlag barrier_flag;

namespace {

bool is_managed(const void* address) {
  return heap::arena.contains(address) &&
         (heap::page_entry(heap::arena.offset_of(address) >> heap::kPageShift).flags & heap::kManaged) != 0;
}

// In a BlockingScope, handshakes do not see the newer frames that lead to it.
bool is_in_own_fake_frame(const base::Thread& thread, const void* slot) {
  return base::has_asan() && !thread.in_blocking_scope() && !base::fake_frame_at(thread.fake_stack, slot).empty();
}

void remember_slot(base::Thread& thread, const void* slot, Words words) {
  if (thread.stack().contains(slot)) {
    if (thread.in_blocking_scope()) thread.expose_slot(slot);
  } else if (is_managed(slot)) {
    uint8_t& card = *find_card(slot);
    if (base::load_relaxed(card) != heap::kCardDirty) base::store_release<uint8_t>(card, heap::kCardDirty);
  } else if (heap::arena.contains(slot) || !(Stacks::note_write(slot) || is_in_own_fake_frame(thread, slot))) {
    remember_root(slot, words);
  }
}

TERN_INLINE void shade_if_marking(base::Thread& thread, const void* value) {
  if ((base::load_relaxed(barrier_flag.value) & kBarrierShades) != 0 && is_marking(phase) && !shading_is_disabled) {
    Mutator::of(thread).shaded.shade(value);
  }
}

[[gnu::noinline]] void run_whole_barrier(const void* slot, const void* value) {
  const base::RuntimeScope scope;
  remember_slot(scope.thread(), slot, Words::ptrs);
  shade_if_marking(scope.thread(), value);
  if ((barrier_flag.value & kBarrierRecords) != 0) record_store(scope.thread(), slot, value);
}

}  // namespace

void write_barrier_slow(const void* slot, const void* value) noexcept {
  if (value == nullptr) return;
  // Most calls need nothing: the slot is remembered, and either no cycle is marking or the value is marked. A handshake
  // may come between these steps, but it then finds the value in a register. Closed fast paths mean that it would not.
  if (on_own_stack(slot) ||
      (is_remembered(slot) && base::fast_paths().load<size_t, offsetof(base::FastPaths, stack_size)>() != 0)) {
    const uint8_t flag = base::load_relaxed(barrier_flag.value);
    const bool done = flag == 0 || (flag == kBarrierShades && is_marked(value));
    base::escape(value);
    if (done) return;
  }
  run_whole_barrier(slot, value);
}

void remember_words(const void* start, size_t size) noexcept {
  const std::span memory(static_cast<const std::byte*>(start), size);
  const Words words = is_managed(start) ? Words::ptrs : Words::raw;
  const base::RuntimeScope scope;
  if (words == Words::ptrs && size > 0) {
    // The whole range's cards at once. With no cycle marking, the words themselves need not be read.
    if (heap::find_slot(start).page.flags & heap::kScanned) {
      const size_t first = heap::arena.offset_of(start) >> heap::kCardShift;
      const size_t last = (heap::arena.offset_of(start) + size - 1) >> heap::kCardShift;
      base::fill(heap::arena.cards + first, last - first + 1, heap::kCardDirty);
      if (base::load_relaxed(barrier_flag.value) == 0) return;
    }
  }
  visit_pointers(memory, words, [&](const std::byte* slot, const void* value) {
    remember_slot(scope.thread(), slot, words);
    shade_if_marking(scope.thread(), value);
    scope.thread().poll();
  });
}

base::Thread* RegisterScope::enter() {
  base::Thread& thread = base::Thread::attach();
  thread.enter_runtime();
  return &thread;
}

void RegisterScope::leave(base::Thread& thread) { thread.leave_runtime(); }

}  // namespace tern::gc
