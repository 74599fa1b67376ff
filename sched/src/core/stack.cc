#include "core/stack.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <stdexcept>
#include <utility>

#include "tern/base/fatal.h"
#include "tern/base/internal/bits.h"
#include "tern/base/lock.h"
#include "tern/base/settings.h"
#include "tern/base/settings_syntax.h"
#include "tern/base/stack_memory.h"
#include "tern/base/stack_walk.h"

namespace tern::sched {

constinit StackTable all_stacks;

namespace {

constexpr size_t kSmallest = gc::StackRoot::kAlignment;
// The default, and each power of two up to twice the largest request.
constexpr size_t kClasses = 1 + std::bit_width(2 * base::kMaxStackSize / kSmallest);
// Slabs double up to this, so a million stacks take some thousand mappings.
constexpr size_t kLargestSlab = size_t{64} << 20;

// Stacks are a power of two apart, so their tops would all share a few cache sets. Each starts a little lower instead,
// but not so much that a parked goroutine needs a second page.
constexpr size_t kColours = 12;

constinit base::Lock growth_lock;

struct SizeClass {
  Depot<Stack> free;
  std::byte* unused TERN_GUARDED_BY(growth_lock) = nullptr;
  std::byte* unused_end TERN_GUARDED_BY(growth_lock) = nullptr;
  size_t mapped TERN_GUARDED_BY(growth_lock) = 0;
};

constinit std::array<SizeClass, kClasses> classes;

void warn_of_missing_guards() TERN_REQUIRES(growth_lock) {
  static bool warned = false;
  if (std::exchange(warned, true)) return;
  base::print(
      "tern: goroutine stacks from number %zu on have no guard, so an overflow may go unnoticed. Raise "
      "vm.max_map_count, or use Linux 6.13 or later\n",
      all_stacks.size());
}

Stack& create_stack(uint8_t size_class) {
  const size_t size = stack_class_size(size_class);
  SizeClass& pool = classes[size_class];
  growth_lock.lock();
  if (pool.unused == pool.unused_end) {
    size_t slab = std::max<size_t>(std::min(pool.mapped, kLargestSlab) / size, 1) * size;
    const auto map = [&] { return all_stacks.full() ? nullptr : base::map_stacks(slab, kSmallest); };
    pool.unused = map();
    if (pool.unused == nullptr) {  // Near a limit, there may still be room for one.
      slab = size;
      pool.unused = map();
    }
    if (pool.unused == nullptr) {
      base::fatal("out of memory: cannot map goroutine stack number %zu, of %zu KiB (%s, or lower TERN_STACK)",
                  all_stacks.size() + 1, size >> 10, base::kMemoryLimits);
    }
    pool.unused_end = pool.unused + slab;
    pool.mapped += slab;
  }
  std::byte* const low = std::exchange(pool.unused, pool.unused + size);
  const bool guarded = base::install_guard(low, Stack::kGuardSize);
  if (!guarded) warn_of_missing_guards();
  const size_t colour = all_stacks.size() % kColours * base::kCacheLine;
  Stack& stack = all_stacks.add();
  growth_lock.unlock();

  stack.bounds = {low + Stack::kGuardSize, low + size - colour};
  base::add_leak_root(stack.bounds.low, stack.bounds.high - stack.bounds.low);
  stack.size_class = size_class;
  stack.guarded = guarded;
  stack.root = &gc::StackRoot::add({low, low + size}, stack.bounds.high, &stack.context);
  stack.use.store(Stack::Use::parked, std::memory_order_release);
  return stack;
}

}  // namespace

uint8_t stack_class_for(size_t usable_size, size_t extra) {
  if (usable_size > base::kMaxStackSize) throw std::invalid_argument("tern::go: stack_size is more than 1 GiB");
  if (extra > base::kMaxStackSize / 2) throw std::invalid_argument("tern::go: the closure is more than 256 MiB");
  const size_t default_size = stack_class_size(kDefaultStackClass);
  const size_t needed = usable_size != 0 ? usable_size + Stack::kGuardSize + kColours * base::kCacheLine : default_size;
  const size_t size = std::bit_ceil(std::max(needed + extra, kSmallest));
  if (needed + extra == default_size || size == default_size) return kDefaultStackClass;
  return static_cast<uint8_t>(std::bit_width(size / kSmallest));
}

size_t stack_class_size(uint8_t size_class) {
  if (size_class != kDefaultStackClass) return kSmallest << (size_class - 1);
  return base::align_up(base::settings().stack_size, kSmallest);
}

Stack& allocate_stack(StackCache& cache, uint8_t size_class) {
  const bool cached = size_class == kDefaultStackClass;
  Stack* stack = cached ? cache.take() : nullptr;
  if (stack != nullptr) return *stack;
  stack = classes[size_class].free.take();
  if (stack == nullptr) return create_stack(size_class);
  if (cached) cache.refill(stack->next);
  return *stack;
}

void free_stack(StackCache* cache, Stack& stack) {
  Depot<Stack>& depot = classes[stack.size_class].free;
  if (cache != nullptr && stack.size_class == kDefaultStackClass) return cache->put(stack, depot);
  stack.next = nullptr;
  depot.put(&stack);
}

bool has_overflowed(const Stack& stack) {
  constexpr size_t kWords = 64;  // A guess: a frame that reaches past the end writes something within this many.
  const std::span beyond(reinterpret_cast<const uintptr_t*>(stack.bounds.low) - kWords, kWords);
  return std::ranges::any_of(beyond, [](uintptr_t word) { return word != 0; });
}

base::Nanos StackTrimmer::step(base::Nanos now) {
  constexpr base::Nanos kInterval = base::kSecond / 2;  // An idle stack is then trimmed within about a second.
  constexpr unsigned kBusyStackPeriod = 16;  // In passes. A stack that keeps running may have been deep once, too.
  // These keep a step to a fraction of a millisecond, so that the monitor's other duties do not wait.
  constexpr size_t kMaxVisits = 8192;
  constexpr size_t kMaxTrims = 128;

  if (cursor_ == 0) {
    if (passes_wanted_ == 0) return base::kForever;
    if (now < next_pass_) return next_pass_;
    --passes_wanted_;
    ++pass_;
  }
  std::array<Stack*, kMaxTrims> held;
  size_t count = 0;
  for (const size_t end = std::min(all_stacks.size(), cursor_ + kMaxVisits); cursor_ < end && count < kMaxTrims;) {
    Stack& stack = all_stacks[cursor_++];
    const uint8_t idle = stack.idle_passes.load(std::memory_order_relaxed);
    if (idle > Stack::kIdlePasses || stack.use.load(std::memory_order_acquire) != Stack::Use::parked) continue;
    stack.idle_since.store(now, std::memory_order_relaxed);
    stack.idle_passes.store(idle + 1, std::memory_order_release);
    if (idle == Stack::kIdlePasses || pass_ % kBusyStackPeriod == 0) held[count++] = &stack;
  }
  for (Stack* stack : std::span(held).first(count)) ++stack->holds;
  if (count != 0) base::fence_all_threads();
  for (Stack* stack : std::span(held).first(count)) {
    if (stack->use.load(std::memory_order_acquire) == Stack::Use::parked) trim(*stack);
    --stack->holds;
  }
  if (cursor_ < all_stacks.size()) return now;
  cursor_ = 0;
  // A pass over very many stacks is followed by a longer pause.
  next_pass_ = now + kInterval + static_cast<base::Nanos>(all_stacks.size()) * base::kMicrosecond;
  return next_pass_;
}

void StackTrimmer::trim(Stack& stack) const {
  constexpr size_t kBusyMargin = size_t{32} << 10;  // What a stack that ran lately is likely to need again.
  // A goroutine may wait on another library's fiber, with frames below its context or nowhere near it.
  if (stack.context != nullptr && !base::is_innermost_context(stack.context, stack.bounds)) return;
  const uint8_t idle = stack.idle_passes.load(std::memory_order_relaxed);
  std::byte* end = stack.context != nullptr ? stack.context : base::align_up(stack.bounds.high, base::kOsPageSize);
  end -= reinterpret_cast<uintptr_t>(end) % base::kOsPageSize + (idle > Stack::kIdlePasses ? 0 : kBusyMargin);
  if (end > stack.bounds.low) base::discard(stack.bounds.low, end - stack.bounds.low);
}

}  // namespace tern::sched
