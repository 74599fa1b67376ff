// The slow path of make(), and arrays.
#include <algorithm>
#include <array>

#include "mark/phase.h"
#include "pacing/assist.h"
#include "pacing/collector.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/make.h"
#include "tern/heap/thread_cache.h"

namespace tern::gc {
namespace {

// The second frees what the first one's destructors have finished with.
constexpr int kCollectionsBeforeFailure = 2;
constexpr size_t kMaxArrayBytes = size_t{1} << 46;

// The names that arrays go by in reports.
struct ArrayOfPointers;
struct ArrayOfData;
struct ArrayWithDestructors;

void destroy_array(void* header) { static_cast<ArrayHeader*>(header)->destroy(*static_cast<ArrayHeader*>(header)); }

using ArrayKinds = std::array<heap::Kind, heap::kSizeClassCount>;

constexpr ArrayKinds kinds_like(heap::Kind model) {
  ArrayKinds kinds;
  for (size_t size_class = 0; size_class < kinds.size(); ++size_class) {
    kinds[size_class] = model;
    kinds[size_class].size_class = size_class;
    kinds[size_class].exact_fit = model.exact_fit && size_class != heap::kLarge;
  }
  return kinds;
}

constinit ArrayKinds pointer_arrays = kinds_like({.scanned = true, .signature = &signature_of<ArrayOfPointers>});
constinit ArrayKinds data_arrays = kinds_like({.exact_fit = true, .signature = &signature_of<ArrayOfData>});
constinit ArrayKinds destructible_arrays = kinds_like({.scanned = true,
                                                       .member = true,
                                                       .life_offset = offsetof(ArrayHeader, life),
                                                       .destroy = destroy_array,
                                                       .signature = &signature_of<ArrayWithDestructors>});

// An end pointer must not keep the next array alive, with all that it reaches. For plain data that costs little, and
// buffers of a power of two then fit their class.
size_t spare_bytes(Contents contents) { return contents == Contents::pointers ? 1 : 0; }

size_t array_bytes(size_t count, size_t element_size) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, element_size, &bytes) || bytes > kMaxArrayBytes) throw std::bad_array_new_length();
  return bytes;
}

std::byte* try_allocate_slow(heap::Kind& kind, size_t size, bool zero, bool& sampled) {
  const base::RuntimeScope scope;
  base::Thread& thread = scope.thread();
  heap::Lane& lane = heap::Lane::of(kind);
  const bool large = kind.size_class == heap::kLarge;
  // First, so that a large object can take the place of those that a cycle frees.
  pace(thread, lane, large ? static_cast<int64_t>(size) : 0);
  heap::ThreadCache& cache = heap::ThreadCache::of(thread);
  std::byte* const object = large ? cache.allocate_large(thread, lane, size, zero) : cache.allocate_small(lane);
  if (large) cache.report();
  if (base::is_sanitized() && object != nullptr) {
    const heap::Slot slot = heap::find_slot(object);
    base::unpoison(slot.start, slot.size());
    base::race_acquire(&phase);  // The slot's last object was used before the cycle that found it dead.
  }
  sampled = cache.take_sample();
  if (thread.in_blocking_scope()) thread.expose_object(object);
  return object;
}

[[gnu::noinline]] std::byte* allocate_or_throw(heap::Kind& kind, size_t size, bool zero) {
  refuse_in_forked_child();
  for (int collections = 0;; ++collections) {
    bool sampled = false;
    if (std::byte* object = try_allocate_slow(kind, size, zero, sampled)) {
      if (sampled) heap::sample_object(object, heap::Lane::of(kind).type_name());
      return object;
    }
    if (collections == kCollectionsBeforeFailure || base::Thread::current()->in_runtime()) throw std::bad_alloc();
    collect_and_wait(Forced::out_of_memory);
  }
}

TERN_INLINE std::byte* allocate_from(ArrayKinds& kinds, size_t size, size_t alignment, bool zero) {
  const heap::SizeClass size_class = heap::size_class_of(size, alignment);
  std::byte* slot = nullptr;
  if (heap::try_allocate(kinds[size_class], heap::kSpanLayouts[size_class].size, slot)) [[likely]] {
    return slot;
  }
  return allocate_or_throw(kinds[size_class], size, zero);
}

}  // namespace

std::byte* allocate_slow(heap::Kind& kind, size_t size) { return allocate_or_throw(kind, size, kind.zeroed); }

std::byte* allocate_bytes(size_t count, size_t element_size, size_t alignment, Contents contents) {
  const size_t size = array_bytes(count, element_size) + spare_bytes(contents);
  ArrayKinds& kinds = contents == Contents::pointers ? pointer_arrays : data_arrays;
  const bool zero = contents != Contents::uninitialised;
  if (alignment > heap::kPageSize) [[unlikely]] {
    return base::align_up(allocate_from(kinds, size + alignment, 1, zero), alignment);
  }
  return allocate_from(kinds, size, alignment, zero);
}

size_t usable_size(size_t size, size_t alignment, Contents contents) {
  const heap::SizeClass size_class = heap::size_class_of(size + spare_bytes(contents), alignment);
  return size_class == heap::kLarge ? size : heap::kSpanLayouts[size_class].size - spare_bytes(contents);
}

ArrayHeader* allocate_with_header(size_t count, size_t element_size, size_t alignment, void (*destroy)(ArrayHeader&)) {
  const size_t size = sizeof(ArrayHeader) + alignment + array_bytes(count, element_size);
  std::byte* const slot = allocate_from(destructible_arrays, size, alignof(ArrayHeader), true);
  return new (slot) ArrayHeader{destroy, base::align_up(slot + sizeof(ArrayHeader), alignment), 0, heap::kAlive};
}

}  // namespace tern::gc
