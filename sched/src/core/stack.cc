#include "core/stack.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <span>
#include <stdexcept>
#include <utility>

#include "tern/base/fatal.h"
#include "tern/base/internal/bits.h"
#include "tern/base/lock.h"
#include "tern/base/settings.h"
#include "tern/base/settings_syntax.h"
#include "tern/base/stack_memory.h"

namespace tern::sched {

constinit StackTable all_stacks;

namespace {

constexpr size_t kSmallest = gc::StackRoot::kAlignment;
// The default, and each power of two up to twice the largest request.
constexpr size_t kClasses = 1 + std::bit_width(2 * base::kMaxStackSize / kSmallest);
// Slabs grow up to this many stacks, so a million take some thousand mappings.
constexpr size_t kLargestSlab = 256;
// Each adds this part of what there is, which bounds the address space that lies unused.
constexpr size_t kSlabGrowth = 4;

// Stacks are a power of two apart, so their tops would all share a few cache sets. Each starts a little lower instead,
// but not so much that a parked goroutine needs a second page.
constexpr size_t kColours = 12;

constinit base::Lock growth_lock;

struct SizeClass {
  Depot<Stack> free;
  std::byte* unused TERN_GUARDED_BY(growth_lock) = nullptr;
  std::byte* unused_end TERN_GUARDED_BY(growth_lock) = nullptr;
  size_t mapped TERN_GUARDED_BY(growth_lock) = 0;  // In stacks.
};

constinit std::array<SizeClass, kClasses> classes;

void install_guard(Stack& stack) TERN_REQUIRES(growth_lock) {
  static bool warned = false;
  stack.guarded = base::install_guard(stack.mapping().low, Stack::kGuardSize);
  if (stack.guarded || std::exchange(warned, true)) return;
  base::print(
      "tern: goroutine stacks from number %zu on have no guard, so an overflow may go unnoticed. Raise "
      "vm.max_map_count, or use Linux 6.13 or later\n",
      all_stacks.size() - 1);
}

// Small stacks that share a page table can give it back together. Large ones each end in the middle of one, so that the
// top of one stack and the guard of the next take one page table and not two.
std::byte* map_slab(size_t count, size_t size) {
  if (all_stacks.full()) return nullptr;
  const size_t offset = size % base::kPageTableReach == 0 ? base::kPageTableReach / 2 : 0;
  return base::map_stacks(count * size, count * size >= base::kPageTableReach ? base::kPageTableReach : kSmallest,
                          offset);
}

// LeakSanitizer reads all that it is told of, touched or not. So it is told of the tops, and at exit of what is in use.
constexpr size_t kLeakRootSize = size_t{256} << 10;

std::byte* leak_root_of(const Stack& stack) { return std::max(stack.bounds.low, stack.bounds.high - kLeakRootSize); }

void add_deep_leak_roots() {
  for (size_t i = 0; i < all_stacks.size(); ++i) {
    const Stack& stack = all_stacks[i];
    const Stack::Use use = stack.use;
    const std::byte* low = use == Stack::Use::parked ? stack.context : stack.resting_context;
    if (use == Stack::Use::running || !stack.bounds.contains(low)) low = stack.bounds.low;
    if (stack.goroutine != nullptr && low < leak_root_of(stack)) base::add_leak_root(low, leak_root_of(stack) - low);
  }
}

Stack& create_stack(uint8_t size_class) {
  const size_t size = stack_class_size(size_class);
  SizeClass& pool = classes[size_class];
  growth_lock.lock();
  if (pool.unused == pool.unused_end) {
    size_t count = std::bit_floor(std::clamp<size_t>(pool.mapped / kSlabGrowth, 1, kLargestSlab));
    pool.unused = map_slab(count, size);
    if (pool.unused == nullptr) pool.unused = map_slab(count = 1, size);  // Near a limit, there may be room for one.
    if (pool.unused == nullptr) {
      base::fatal(
          "out of memory: cannot map goroutine stack number %zu, of %zu KiB. Lower TERN_STACK (to 256KiB, say), or %s. "
          "With "
          "vm.overcommit_memory=2, all of a stack counts as used",
          all_stacks.size() + 1, size >> 10, base::kMemoryLimits);
    }
    pool.unused_end = pool.unused + count * size;
    pool.mapped += count;
  }
  std::byte* const low = std::exchange(pool.unused, pool.unused + size);
  const size_t colour = all_stacks.size() % kColours * base::kCacheLine;
  Stack& stack = all_stacks.add(base::StackBounds{low + Stack::kGuardSize, low + size - colour});
  install_guard(stack);
  const bool is_first = all_stacks.size() == 1;
  growth_lock.unlock();

  if (is_first && base::has_lsan()) std::atexit(add_deep_leak_roots);
  base::add_leak_root(leak_root_of(stack), stack.bounds.high - leak_root_of(stack));
  stack.size_class = size_class;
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

bool lies_below_next(size_t index) {
  return index + 1 < all_stacks.size() && all_stacks[index].mapping().high == all_stacks[index + 1].mapping().low;
}

bool make_dormant(size_t first, size_t end) {
  const base::LockGuard guard(growth_lock);
  // A page table goes only if one call covers all that it maps. This many large stacks share one of the next level.
  constexpr size_t kReach = 128;
  const auto is_dormant = [](size_t index) { return (all_stacks[index].holds & Stack::kDormant) != 0; };
  size_t lowest = first;
  size_t highest = end - 1;
  while (lowest > 0 && first - lowest < kReach && is_dormant(lowest - 1) && lies_below_next(lowest - 1)) --lowest;
  while (highest < end + kReach && lies_below_next(highest) && is_dormant(highest + 1)) ++highest;
  std::byte* const low = all_stacks[lowest].mapping().low;
  if (!base::renew(low, all_stacks[highest].mapping().high - low)) return false;
  for (size_t index = first; index < end; ++index) {
    Stack& stack = all_stacks[index];
    if ((stack.holds.fetch_or(Stack::kDormant) & Stack::kDormant) != 0) continue;
    if (stack.guarded) base::note_guard_removed();
    stack.root->set_dormant(true);
  }
  return true;
}

bool wake_stack(Stack& stack) {
  if ((stack.holds & Stack::kDormant) == 0) return false;
  const base::LockGuard guard(growth_lock);
  install_guard(stack);
  stack.root->set_dormant(false);
  stack.holds -= Stack::kDormant;
  return true;
}

}  // namespace tern::sched
