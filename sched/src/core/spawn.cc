// The birth and death of a goroutine.
//
// Its closure waits in unmanaged memory, where only Ptrs are roots by themselves. So the creator runs the barrier on
// every word of it, while its own stack still holds the same values. The goroutine then moves it onto its stack.
#include <algorithm>
#include <atomic>
#include <memory>
#include <new>

#include "core/caller.h"
#include "core/cut_text.h"
#include "core/locals.h"
#include "core/monitor.h"
#include "tern/base/fatal.h"
#include "tern/sched/sync.h"

namespace tern::sched {

constinit GoroutineTable all_goroutines;

namespace {

constexpr size_t kClosureAlignment = base::kCacheLine;
// A closure runs on its goroutine's stack. One above this size gets a stack with room for kClosureCopies of it:
// a function may take the arguments in it by value, and ASan copies those once more.
constexpr size_t kLargestFreeClosure = 4096;
constexpr size_t kClosureCopies = 3;

constinit Depot<Goroutine> free_goroutines;
constinit base::Lock table_lock;  // For adding to all_goroutines.
constinit std::atomic<uint64_t> next_id{1};

// For callers without a processor.
constinit GoroutineCache shared_cache;  // Its counts are read without the lock.
constinit base::Lock shared_cache_lock;

[[gnu::noinline]] Goroutine& refill(GoroutineCache& cache) {
  Goroutine* chain = free_goroutines.take();
  if (chain == nullptr) {
    const base::LockGuard guard(table_lock);
    if (all_goroutines.full()) base::fatal("more than %zu goroutines", all_goroutines.size());
    const size_t first = all_goroutines.size();
    Goroutine** link = &chain;
    for (int i = 0; i < GoroutineCache::kChain; ++i) link = &(*link = &all_goroutines.add())->next;
    if (first % GoroutineTable::kChunkSize == 0) base::add_leak_root(chain, GoroutineTable::kChunkSize * sizeof *chain);
  }
  cache.free.refill(chain->next);
  return *chain;
}

TERN_INLINE Goroutine& take_record(GoroutineCache& cache, uint64_t ids_at_once, bool is_runtime) {
  Goroutine* const cached = cache.free.take();
  Goroutine& goroutine = cached != nullptr ? *cached : refill(cache);
  if (cache.next_id == cache.id_limit) {
    cache.next_id = next_id.fetch_add(ids_at_once, std::memory_order_relaxed);  // It orders nothing.
    cache.id_limit = cache.next_id + ids_at_once;
  }
  goroutine.id = cache.next_id++;
  goroutine.is_runtime = is_runtime;
  if (!is_runtime) bump(cache.started);
  return goroutine;
}

TERN_INLINE Goroutine& new_record(Processor* processor, bool is_runtime) {
  constexpr uint64_t kIdsAtOnce = 64;  // Spares the shared counter, and leaves ids readable.
  if (processor != nullptr) [[likely]] {
    return take_record(processor->goroutines, kIdsAtOnce, is_runtime);
  }
  ensure_started();
  const base::LockGuard guard(shared_cache_lock);
  return take_record(shared_cache, 1, is_runtime);
}

TERN_INLINE void put_record(GoroutineCache& cache, Goroutine& goroutine) {
  if (!goroutine.is_runtime) bump(cache.ended);
  cache.free.put(goroutine, free_goroutines);
}

// Moves the closure, and has the collector see its raw pointers. The move may clear them in the source, hence the copy.
TERN_INLINE void move_closure(const ClosureType& type, void* to, void* from, volatile uintptr_t* copy) {
  const size_t words = type.alignment >= alignof(uintptr_t) ? type.size / sizeof(uintptr_t) : 0;
  for (size_t i = 0; i < words; ++i) copy[i] = base::racy_load(static_cast<uintptr_t*>(from) + i);
  type.move(to, from);
  if (words != 0) gc::remember_words(to, words * sizeof(uintptr_t));
  for (size_t i = 0; i < words; ++i) copy[i] = 0;
}

struct FreeClosure {
  const ClosureType* type;

  void operator()(void* block) const {
    gc::forget_words(block, type->size);
    ::operator delete(block, std::align_val_t{type->alignment});
  }
};
using OutsideClosure = std::unique_ptr<void, FreeClosure>;

[[gnu::noinline]] void* move_outside(const ClosureType& type, void* closure) {
  OutsideClosure block(::operator new(std::max(type.size, type.alignment), std::align_val_t{type.alignment}), {&type});
  move_closure(type, block.get(), closure, static_cast<uintptr_t*>(__builtin_alloca(type.size + 1)));
  base::race_release(block.get());
  return block.release();
}

// Takes `inheritance`, which may be null, unless it throws.
TERN_INLINE void start(const ClosureType& type, void* closure, const GoOptions* options, WaitGroup* group,
                       const void* site, bool is_runtime, Inheritance* inheritance = nullptr) {
  // What may throw comes first. ThreadSanitizer would take a reused record for shared data.
  const bool fits = type.moves_safely && type.size <= Goroutine::kClosureSize && type.alignment <= kClosureAlignment &&
                    !base::has_tsan();
  const size_t closure_room = type.size > kLargestFreeClosure ? kClosureCopies * type.size : 0;
  const uint8_t stack_class = options != nullptr || closure_room != 0
                                  ? stack_class_for(options != nullptr ? options->stack_size : 0, closure_room)
                                  : kDefaultStackClass;
  void* const outside = fits ? nullptr : move_outside(type, closure);
  if (group != nullptr) group->add(1);

  const Caller caller;
  Goroutine& goroutine = new_record(caller.processor(), is_runtime);
  const Goroutine* const parent = current_goroutine();
  goroutine.closure_type = &type;
  goroutine.group = group;
  goroutine.parent_id = parent != nullptr ? parent->id : 0;
  goroutine.spawn_site = reinterpret_cast<uintptr_t>(site) - 1;
  goroutine.stack_class = stack_class;
  goroutine.closure_is_inline = fits;
  goroutine.name_length = 0;
  if (inheritance != nullptr) goroutine.locals.store(inheritance->release(), std::memory_order_release);
  if (options != nullptr) goroutine.set_name(options->name);
  if (!fits) {
    goroutine.outside_closure = outside;
  } else if (type.size != 0) {
    uintptr_t copy[Goroutine::kClosureSize / sizeof(uintptr_t)];
    move_closure(type, goroutine.closure, closure, copy);
  }
  goroutine.on_create();
  is_runtime ? enqueue_first(goroutine) : enqueue(caller.processor(), goroutine, Turn::newborn);
}

// Out of line, so that a creator without Locals pays one test for them.
[[gnu::noinline]] void start_heir(const ClosureType& type, void* closure, const GoOptions* options, WaitGroup* group,
                                  const void* site) {
  Inheritance inheritance = bequeath();
  start(type, closure, options, group, site, false, &inheritance);
}

size_t thread_sized_stack() {
  constexpr size_t kThreadStack = size_t{8} << 20;  // What Linux gives a main thread by default.
  return std::max(kThreadStack, stack_class_size(kDefaultStackClass) / 2);
}

template <typename Sum>
uint64_t sum_caches(Sum member) {
  uint64_t total = (shared_cache.*member).load();
  for_each_processor([&](const Processor& processor) { total += (processor.goroutines.*member).load(); });
  return total;
}

}  // namespace

void Goroutine::set_name(std::string_view text) {
  const size_t length = cut_utf8(text, kNameSize - 1).size();
  for (size_t i = 0; i < length; ++i) static_cast<volatile char&>(name[i]) = text[i];
  name_length = static_cast<uint8_t>(length);
}

[[gnu::noinline]] void spawn(const ClosureType& type, void* closure, const GoOptions* options, WaitGroup* group) {
  if (own_locals() != nullptr && (options == nullptr || options->inherits)) [[unlikely]] {
    return start_heir(type, closure, options, group, __builtin_return_address(0));
  }
  start(type, closure, options, group, __builtin_return_address(0), false);
}

[[gnu::noinline]] void spawn_runtime_goroutine(const char* name, void (*body)()) {
  const GoOptions options{.stack_size = thread_sized_stack(), .name = name};
  start(Closure<void (*)()>::kType, &body, &options, nullptr, __builtin_return_address(0), true);
}

[[gnu::noinline]] void run_main(void (*body)(void*), void* argument) {
  const GoOptions options{.stack_size = thread_sized_stack(), .name = "main"};
  auto main = [body, argument] {
    const DeadlockWatch watch;
    body(argument);
  };
  WaitGroup group;
  start_heir(Closure<decltype(main)>::kType, &main, &options, &group, __builtin_return_address(0));
}

void share_task(const Ptr<Task>& task) { base::race_release(task.get()); }

[[gnu::noinline]] void start_task(Ptr<Task> task) {
  auto call = [task = std::move(task)] {
    base::race_acquire(task.get());
    task->run(*task);
  };
  start(Closure<decltype(call)>::kType, &call, nullptr, nullptr, __builtin_return_address(0), false);
}

void run_closure(Goroutine& goroutine) {
  const ClosureType& type = *goroutine.closure_type;
  if (goroutine.closure_is_inline) [[likely]] {
    return type.run(goroutine.closure);
  }
  const OutsideClosure block(goroutine.outside_closure, {&type});
  base::race_acquire(block.get());
  type.run(block.get());
}

void retire_goroutine(Processor* processor, Goroutine& goroutine) {
  WaitGroup* const group = goroutine.group;
  goroutine.on_exit();
  goroutine.stack = nullptr;
  goroutine.plain_locks = 0;
  if (goroutine.is_pinned) [[unlikely]] {
    goroutine.is_pinned = false;
    goroutine.pins = 0;
  }
  if (processor != nullptr) [[likely]] {
    put_record(processor->goroutines, goroutine);
  } else {
    const base::LockGuard guard(shared_cache_lock);
    put_record(shared_cache, goroutine);
  }
  // Last, so that whoever waits for it no longer counts it.
  if (group != nullptr) group->done();
}

uint64_t goroutines_created() { return sum_caches(&GoroutineCache::started); }

}  // namespace tern::sched

namespace tern {

size_t num_goroutines() {
  // In this order, every end that is counted has its start counted too.
  const uint64_t ended = sched::sum_caches(&sched::GoroutineCache::ended);
  return sched::goroutines_created() - ended;
}

uint64_t goroutine_id() {
  const sched::Goroutine* goroutine = sched::current_goroutine();
  return goroutine != nullptr ? goroutine->id : 0;
}

void set_goroutine_name(std::string_view name) {
  if (sched::Goroutine* goroutine = sched::current_goroutine()) goroutine->set_name(name);
}

}  // namespace tern
