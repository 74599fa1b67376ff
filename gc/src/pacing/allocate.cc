// The slow path of make(), and arrays.
#include <algorithm>
#include <array>

#include "destroy/unwinding.h"
#include "mark/phase.h"
#include "pacing/assist.h"
#include "pacing/collector.h"
#include "tern/base/sanitizer.h"
#include "tern/base/vector_registers.h"
#include "tern/gc/internal/text_elements.h"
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
struct ArrayWithText;

// Precedes the elements, at `lead` bytes' distance. `free` is null until they have an owner.
struct TextHeader {
  size_t lead;
  size_t (*free)(std::byte*, size_t);
};
static_assert(offsetof(TextHeader, free) >= heap::kUnzeroedHead && offsetof(ArrayHeader, life) >= heap::kUnzeroedHead);

size_t free_array_text(std::byte* slot, size_t size) {
  const auto& header = *reinterpret_cast<const TextHeader*>(slot);
  return header.free != nullptr ? header.free(slot + header.lead, size - header.lead) : 0;
}

void destroy_array(void* header) { static_cast<ArrayHeader*>(header)->destroy(*static_cast<ArrayHeader*>(header)); }

using ArrayKinds = std::array<heap::Kind, heap::kSizeClassCount>;

constexpr ArrayKinds kinds_like(heap::Kind model) {
  ArrayKinds kinds;
  for (size_t size_class = 0; size_class < kinds.size(); ++size_class) {
    kinds[size_class] = model;
    kinds[size_class].size_class = size_class;
  }
  return kinds;
}

constinit ArrayKinds pointer_arrays = kinds_like({.scanned = true, .signature = &signature_of<ArrayOfPointers>});
constinit ArrayKinds data_arrays = kinds_like({.signature = &signature_of<ArrayOfData>});
constinit ArrayKinds text_arrays =
    kinds_like({.scanned = true, .free_text = free_array_text, .signature = &signature_of<ArrayWithText>});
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

[[gnu::noinline]] std::byte* try_allocate_slow(heap::Kind& kind, size_t size, bool zero, bool& sampled) {
  const bool is_nested = base::Thread::attach().in_runtime();
  const base::RuntimeScope scope;
  base::Thread& thread = scope.thread();
  heap::Lane& lane = heap::Lane::of(kind);
  const bool large = kind.size_class == heap::kLarge;
  // First, so that a large object can take the place of those that a cycle frees.
  const Admission admission(thread, lane, large ? static_cast<int64_t>(size) : 0, is_nested);
  heap::ThreadCache& cache = heap::ThreadCache::of(thread);
  const bool is_scratch = (base::load_relaxed(barrier_state.flags) & kBarrierWatches) != 0 && kind.scanned &&
                          lane.kind().destroy == nullptr && running_destructor_tally() != nullptr;
  std::byte* const object =
      large ? cache.allocate_large(thread, lane, size, zero) : cache.allocate_small(lane, is_scratch);
  if (is_scratch && object != nullptr) unwinding.adopt_scratch(object);
  if (base::is_sanitized() && object != nullptr) {
    const heap::Slot slot = heap::find_slot(object);
    base::unpoison(slot.start, slot.size());
    base::race_acquire(&phase);  // The slot's last object was used before the cycle that found it dead.
  }
  sampled = cache.take_sample();
  if (thread.in_blocking_scope()) thread.expose_object(object);
  return object;
}

// It leaves no copy of the pointer on the stack. Other allocations would not overwrite one, so each goroutine would
// keep its last sampled object alive, and the profile would count that for many.
[[gnu::noinline]] std::byte* record_sample(heap::Kind& kind, std::byte* object) {
  std::byte* volatile only_copy = object;
  const std::string_view type = heap::Lane::of(kind).type_name();
  heap::sample_object(only_copy, type);
  clear_dead_frames();
  object = only_copy;
  only_copy = nullptr;
  return object;
}

[[gnu::noinline]] std::byte* allocate_or_collect(heap::Kind& kind, size_t size, bool zero) {
  refuse_in_forked_child();
  for (int collections = 0;; ++collections) {
    bool sampled = false;
    if (std::byte* object = try_allocate_slow(kind, size, zero, sampled)) {
      return sampled ? record_sample(kind, object) : object;
    }
    if (collections == kCollectionsBeforeFailure || base::Thread::current()->in_runtime()) throw std::bad_alloc();
    collect_and_wait(Forced::out_of_memory);
  }
}

bool is_first_since_handshake() {
  const base::Thread* const thread = base::Thread::current();
  return thread != nullptr && thread->cache != nullptr && !thread->cache->is_active();
}

// It has no locals, so that no frame of the runtime's is left with a word that points at the last large object. This
// one may have to wait for that one's place. And a word that a returned call has left, where later frames happen to
// have a gap, lasts for about a cycle and not for ever.
[[gnu::noinline]] std::byte* allocate_or_throw(heap::Kind& kind, size_t size, bool zero) {
  if (kind.size_class == heap::kLarge || is_first_since_handshake()) {
    clear_dead_frames();
    base::clear_vector_registers();
  }
  return allocate_or_collect(kind, size, zero);
}

// Most arrays are small, and their sizes too varied for size_class_of's branches.
constexpr size_t kMaxTabledSize = 1024;
constexpr auto kClassByWords = [] {
  std::array<heap::SizeClass, kMaxTabledSize / sizeof(void*) + 1> classes{};
  for (size_t words = 0; words < classes.size(); ++words) classes[words] = heap::small_class_of(words * sizeof(void*));
  return classes;
}();

TERN_INLINE heap::SizeClass class_of_array(size_t size, size_t alignment) {
  if (size > kMaxTabledSize || alignment > sizeof(void*)) [[unlikely]] {
    return heap::size_class_of(size, alignment);
  }
  return kClassByWords[(size + sizeof(void*) - 1) / sizeof(void*)];
}

TERN_INLINE std::byte* allocate_from(ArrayKinds& kinds, size_t size, size_t alignment, bool zero) {
  const heap::SizeClass size_class = class_of_array(size, alignment);
  std::byte* slot = nullptr;
  if (heap::try_allocate(kinds[size_class], heap::kSpanLayouts[size_class].size, slot)) [[likely]] {
    return slot;
  }
  return allocate_or_throw(kinds[size_class], size, zero);
}

// The size that allocate_bytes really gives for `size`, all of which may be used.
TERN_INLINE size_t usable_size(size_t size, size_t alignment, Contents contents) {
  const heap::SizeClass size_class = class_of_array(size + spare_bytes(contents), alignment);
  return size_class == heap::kLarge ? size : heap::kSpanLayouts[size_class].size - spare_bytes(contents);
}

[[gnu::noinline]] Room allocate_any_room(size_t size, size_t alignment, Contents contents) {
  return {allocate_bytes(size, 1, alignment, contents), usable_size(size, alignment, contents)};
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

Room allocate_room(size_t size, size_t alignment, bool scanned) {
  const Contents contents = scanned ? Contents::pointers : Contents::uninitialised;
  if (size < kMaxTabledSize && alignment <= sizeof(void*)) [[likely]] {
    const heap::SizeClass size_class = class_of_array(size + spare_bytes(contents), alignment);
    const size_t whole = heap::kSpanLayouts[size_class].size;
    std::byte* slot = nullptr;
    if (heap::try_allocate((scanned ? pointer_arrays : data_arrays)[size_class], whole, slot)) [[likely]] {
      return {slot, whole - spare_bytes(contents)};
    }
  }
  return allocate_any_room(size, alignment, contents);
}

void* allocate_text_room(size_t& size, size_t alignment, size_t (*free)(std::byte*, size_t)) {
  const size_t most_lead = sizeof(TextHeader) + std::max(alignment, alignof(TextHeader)) - alignof(TextHeader);
  const size_t whole = usable_size(most_lead + array_bytes(size, 1), 1, Contents::pointers);
  size = whole - most_lead;
  std::byte* const slot = allocate_from(text_arrays, whole + spare_bytes(Contents::pointers), 1, true);
  std::byte* const elements = base::align_up(slot + sizeof(TextHeader), alignment);
  new (slot) TextHeader{static_cast<size_t>(elements - slot), free};
  return elements;
}

ArrayHeader* allocate_with_header(size_t count, size_t element_size, size_t alignment, void (*destroy)(ArrayHeader&)) {
  const size_t size = sizeof(ArrayHeader) + alignment + array_bytes(count, element_size);
  std::byte* const slot = allocate_from(destructible_arrays, size, alignof(ArrayHeader), true);
  return new (slot) ArrayHeader{destroy, base::align_up(slot + sizeof(ArrayHeader), alignment), 0, heap::kAlive};
}

}  // namespace tern::gc
