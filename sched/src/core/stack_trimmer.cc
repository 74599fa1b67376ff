#include "core/stack_trimmer.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "tern/base/internal/bits.h"
#include "tern/base/stack_walk.h"
#include "tern/gc/internal/host.h"

namespace tern::sched {
namespace {

// Neighbours in all_stacks.
struct Group {
  size_t first;
  size_t end;

  template <typename Test>
  bool all(Test test) const {
    for (size_t index = first; index < end; ++index) {
      if (!test(all_stacks[index])) return false;
    }
    return true;
  }
  void add_holds(int change) const {
    for (size_t index = first; index < end; ++index) all_stacks[index].holds += change;
  }
};

bool is_parked(const Stack& stack) { return stack.use.load(std::memory_order_acquire) == Stack::Use::parked; }

// Only a guess, unless the stack is held.
bool is_unwanted(const Stack& stack) {
  return is_parked(stack) && stack.idle_passes.load(std::memory_order_relaxed) > Stack::kIdlePasses &&
         base::load_relaxed(stack.context) == nullptr;
}

// The stacks that lie side by side with their tops under one page table.
Group group_of(size_t index) {
  std::byte* const low = base::align_down(all_stacks[index].mapping().high - 1, base::kPageTableReach);
  Group group{index, index + 1};
  while (group.first > 0 && all_stacks[group.first].mapping().low > low && lies_below_next(group.first - 1)) {
    --group.first;
  }
  while (all_stacks[group.end - 1].mapping().high < low + base::kPageTableReach && lies_below_next(group.end - 1) &&
         all_stacks[group.end].mapping().high <= low + base::kPageTableReach) {
    ++group.end;
  }
  return group;
}

void trim(Stack& stack, bool is_pressed) {
  constexpr size_t kBusyMargin = size_t{32} << 10;  // What a stack that ran lately is likely to need again.
  // A goroutine may wait on another library's fiber, with frames below its context or nowhere near it.
  if (stack.context != nullptr && !base::is_innermost_context(stack.context, stack.bounds)) return;
  const bool keeps_margin = !is_pressed && stack.idle_passes.load(std::memory_order_relaxed) <= Stack::kIdlePasses;
  std::byte* end = stack.context != nullptr ? stack.context : base::align_up(stack.bounds.high, base::kOsPageSize);
  end -= reinterpret_cast<uintptr_t>(end) % base::kOsPageSize + (keeps_margin ? kBusyMargin : 0);
  if (end > stack.bounds.low) base::discard(stack.bounds.low, end - stack.bounds.low);
}

// These keep a step to a fraction of a millisecond, so that the monitor's other duties do not wait.
constexpr size_t kMaxVisits = 8192;
constexpr size_t kMaxTrims = 128;

// A stack whose whole group is unwanted is put to rest with it, and any other is trimmed.
void shrink(std::span<const size_t> indexes, bool is_pressed) {
  std::array<Group, kMaxTrims> groups;
  std::array<Stack*, kMaxTrims> singles;
  size_t group_count = 0;
  size_t single_count = 0;
  for (const size_t index : indexes) {
    if (group_count != 0 && index < groups[group_count - 1].end) continue;
    if (is_unwanted(all_stacks[index]) && group_of(index).all(is_unwanted)) {
      const Group group = group_of(index);
      group.add_holds(1);
      // Neighbours go in one system call.
      const bool joins =
          group_count != 0 && groups[group_count - 1].end == group.first && lies_below_next(group.first - 1);
      if (joins) {
        groups[group_count - 1].end = group.end;
      } else {
        groups[group_count++] = group;
      }
    } else {
      ++(singles[single_count++] = &all_stacks[index])->holds;
    }
  }
  base::fence_all_threads();
  for (Stack* stack : std::span(singles).first(single_count)) {
    if (is_parked(*stack)) trim(*stack, is_pressed);
    --stack->holds;
  }
  for (const Group& group : std::span(groups).first(group_count)) {
    if (!group.all(is_unwanted) || !make_dormant(group.first, group.end)) {
      for (size_t index = group.first; index < group.end; ++index) {
        if (is_parked(all_stacks[index])) trim(all_stacks[index], is_pressed);
      }
    }
    group.add_holds(-1);
  }
}

}  // namespace

base::Nanos StackTrimmer::step(base::Nanos now) {
  constexpr base::Nanos kInterval = base::kSecond / 2;  // An idle stack is then trimmed within about a second.
  constexpr unsigned kBusyStackPeriod = 16;  // In passes. A stack that keeps running may have been deep once, too.

  if (cursor_ == 0) {
    const uint64_t wanted = gc::stack_trims_wanted.load(std::memory_order_relaxed);
    is_pressed_ = std::exchange(trims_seen_, wanted) != wanted;
    if (!is_pressed_ && passes_wanted_ == 0) return base::kForever;
    is_regular_ = passes_wanted_ != 0 && now >= next_pass_;
    if (!is_pressed_ && !is_regular_) return next_pass_;
    if (is_regular_) {
      --passes_wanted_;
      ++pass_;
    }
  }
  std::array<size_t, kMaxTrims> due;
  size_t count = 0;
  for (const size_t end = std::min(all_stacks.size(), cursor_ + kMaxVisits); cursor_ < end && count < kMaxTrims;
       ++cursor_) {
    Stack& stack = all_stacks[cursor_];
    const uint8_t idle = stack.idle_passes.load(std::memory_order_relaxed);
    if (idle > Stack::kIdlePasses || !is_parked(stack)) continue;
    if (is_regular_) {
      stack.idle_since.store(now, std::memory_order_relaxed);
      stack.idle_passes.store(idle + 1, std::memory_order_release);
    }
    if (is_pressed_ || idle == Stack::kIdlePasses || pass_ % kBusyStackPeriod == 0) due[count++] = cursor_;
  }
  if (count != 0) shrink(std::span(due).first(count), is_pressed_);
  if (cursor_ < all_stacks.size()) return now;
  cursor_ = 0;
  // A pass over very many stacks is followed by a longer pause.
  if (is_regular_) next_pass_ = now + kInterval + static_cast<base::Nanos>(all_stacks.size()) * base::kMicrosecond;
  return next_pass_;
}

}  // namespace tern::sched
