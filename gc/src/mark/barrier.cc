#include "tern/gc/internal/barrier.h"

#include "destroy/unwinding.h"
#include "mark/checkpoint.h"
#include "mark/mutator.h"
#include "mark/verifier.h"
#include "roots/stacks.h"
#include "roots/unmanaged_roots.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/atomic_ptr.h"

namespace tern::gc {

constinit BarrierState barrier_state;

namespace {

bool is_managed(const void* address) {
  return heap::arena.contains(address) &&
         (heap::page_entry(heap::arena.offset_of(address) >> heap::kPageShift).flags & heap::kManaged) != 0;
}

// In a BlockingScope, handshakes do not see the newer frames that lead to it. Nor do they see all of a fiber's.
bool is_in_own_fake_frame(const base::Thread& thread, const void* slot) {
  return base::has_asan() && !thread.in_blocking_scope() && thread.stack().contains(base::stack_pointer()) &&
         !base::fake_frame_at(thread.fake_stack, slot).empty();
}

void remember_slot(base::Thread& thread, const void* slot) {
  if (thread.stack().contains(slot)) {
    Stacks::note_own_write(thread, slot);
  } else if (is_managed(slot)) {
    heap::stamp_cards(slot, 1);
  } else if (heap::arena.contains(slot)) {
    remember_root(slot);
  } else if (is_in_own_fake_frame(thread, slot)) {
    Stacks::note_own_write(thread, base::stack_pointer());  // The real frame leads to it.
  } else if (!Stacks::note_write(thread, slot)) {
    remember_root(slot);
  }
}

TERN_INLINE void remember_value(base::Thread& thread, const void* slot, const void* value) {
  const uint8_t flags = base::load_relaxed(barrier_state.flags);
  if ((flags & kBarrierShades) != 0 && is_marking(phase)) {
    if (shading_is_disabled) return;
    if ((flags & kBarrierRelaxed) == 0) return Mutator::of(thread).shaded.shade(value);
    if (!thread.stack().contains(slot)) Mutator::of(thread).shaded.queue(value);
  } else if ((flags & kBarrierWatches) != 0 && is_suspect(value) && !shading_is_disabled) {
    unwinding.watch(thread, slot, value);
  }
}

[[gnu::noinline]] void run_whole_barrier(const void* slot, const void* value) {
  const base::RuntimeScope scope;
  remember_slot(scope.thread(), slot);
  remember_value(scope.thread(), slot, value);
  if ((barrier_state.flags & kBarrierRecords) != 0) record_store(scope.thread(), slot, value);
}

// False unless a store to `card` only calls for queueing. The second look is in a RuntimeScope, so the round that
// tightens the barrier has yet to flush this thread's buffer.
template <typename Queue>
TERN_INLINE bool try_queueing(uint8_t card, Queue queue) {
  const auto only_queues = [card] { return card == base::load_relaxed(barrier_state.queueing_card); };
  if (!only_queues()) return false;
  const base::RuntimeScope scope;
  if (!only_queues()) return false;
  queue(Mutator::of(scope.thread()).shaded);
  return true;
}

[[gnu::noinline]] void run_barrier_if_needed(const void* slot, const void* value) {
  if (!base::is_word_aligned(slot)) report_unaligned(slot);
  // Most calls need nothing: the slot is remembered, and either no cycle is marking or the value is marked. A handshake
  // may come between these steps, but it then finds the value in a register. Closed fast paths mean that it would not.
  if (on_own_stack(slot) ||
      (is_remembered(slot) && base::fast_paths().load<size_t, offsetof(base::FastPaths, stack_size)>() != 0)) {
    const uint8_t flag = base::load_relaxed(barrier_state.flags);
    const bool done =
        flag == 0 || (flag == kBarrierWatches ? !is_suspect(value) : (flag & kBarrierRecords) == 0 && is_marked(value));
    base::escape(value);
    if (done) return;
  }
  run_whole_barrier(slot, value);
}

[[gnu::noinline]] void run_barrier_on_words(const void* start, size_t size) {
  const std::span memory(static_cast<const std::byte*>(start), size);
  const base::RuntimeScope scope;
  if (is_managed(start) && size > 0) {
    // The whole range's cards at once. With no cycle marking, the words themselves need not be read.
    if (heap::find_slot(start).page.flags & heap::kScanned) {
      heap::stamp_cards(start, size);
      if (base::load_relaxed(barrier_state.flags) == 0) return;
    }
  }
  visit_pointers(memory, [&](const std::byte* slot, const void* value) {
    remember_slot(scope.thread(), slot);
    remember_value(scope.thread(), slot, value);
    scope.thread().poll();
  });
}

}  // namespace

void renew_barrier_state() {
  constexpr uint8_t kRelaxed = kBarrierShades | kBarrierRelaxed;
  const uint8_t flags = barrier_state.flags;
  const auto stamp_if = [](uint8_t& card, bool condition) {
    __atomic_store_n(&card, condition ? heap::card_stamp.load() : uint8_t{heap::kNoCard}, __ATOMIC_SEQ_CST);
  };
  const bool skips_stack = flags == 0 || flags == kRelaxed;
  __atomic_store_n(&barrier_state.slow_address_bits, skips_stack ? kUnalignedBits : UINTPTR_MAX, __ATOMIC_SEQ_CST);
  stamp_if(barrier_state.quiet_card, flags == 0);
  stamp_if(barrier_state.quiet_card_for_new, (flags & ~kRelaxed) == 0);
  stamp_if(barrier_state.queueing_card, flags == kRelaxed);
}

void set_barrier_flag(uint8_t flag, bool on) {
  const uint8_t flags = on ? barrier_state.flags | flag : barrier_state.flags & ~flag;
  __atomic_store_n(&barrier_state.flags, flags, __ATOMIC_SEQ_CST);
  renew_barrier_state();
}

void write_barrier_slow(const void* slot, const void* value) noexcept {
  if (value == nullptr) return;
  const size_t word = heap::arena.word_index_of(slot);
  if (word < heap::arena.words && try_queueing(card_of_word(word), [=](ShadeBuffer& to) { to.queue(value); })) return;
  run_barrier_if_needed(slot, value);
}

void remember_words(const void* start, size_t size) noexcept {
  const size_t word = heap::arena.word_index_of(start);
  // So small a range has two cards at most.
  if (word < heap::arena.words && size - 1 < heap::kCardSize && size % sizeof(void*) == 0) {
    const uint8_t card = card_of_word(word);
    const auto queue = [=](ShadeBuffer& to) { to.queue_words({reinterpret_cast<uintptr_t>(start), size}); };
    if (card == card_of_word(word + size / sizeof(void*) - 1) &&
        (card == base::load_relaxed(barrier_state.quiet_card) || try_queueing(card, queue))) {
      return;
    }
  }
  run_barrier_on_words(start, size);
}

void remember_value(const void* value) noexcept {
  const base::RuntimeScope scope;
  remember_value(scope.thread(), nullptr, value);
}

base::Thread* RegisterScope::enter() {
  base::Thread& thread = base::Thread::attach();
  thread.enter_runtime();
  return &thread;
}

void RegisterScope::leave(base::Thread& thread) { thread.leave_runtime(); }

}  // namespace tern::gc
