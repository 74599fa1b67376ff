// What happens when an unmanaged block is freed. A Ptr has no destructor, so a freed node of a std::map would go on
// retaining its object until malloc reused the bytes.
#include <algorithm>
#include <new>

#include "destroy/tally.h"
#include "destroy/unwinding.h"
#include "roots/unmanaged_roots.h"
#include "tern/base/process.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/internal/barrier.h"
#include "tern/heap/free_observer.h"

namespace tern::gc {

namespace {

// The allocator gets `footprint` bytes back.
TERN_INLINE void forget_block(void* start, size_t size, size_t footprint) {
  DestructorTally* const tally = running_destructor_tally();
  forget_roots(static_cast<std::byte*>(start), size, [&](RootWords roots) {
    // Without memory to note it, the edge stays until the next cycle.
    if (tally != nullptr) static_cast<void>(tally->releases.try_push({unwinding.listening_cycle(), roots, kNoNode}));
  });
  if (tally != nullptr) {
    tally->bytes_freed += footprint;
  } else {
    heap::free_interest()->every_block = 0;  // A destructor that parked has left it set on this thread.
  }
}

// Of another allocator. The footprint is glibc's, which is the largest: a header, a smallest size, and for an alignment
// padding that it can seldom use. Were it counted too low, the rest would pass for live data and raise the next goal.
void forget_foreign_block(void* block, size_t size, size_t alignment = 0) {
  constexpr size_t kSmallest = 4 * sizeof(void*);
  if (block == nullptr || base::is_sanitized()) return;
  const size_t chunk = std::max(base::align_up(size + sizeof(void*), alignof(std::max_align_t)), kSmallest);
  forget_block(block, size, alignment != 0 ? chunk + alignment + kSmallest : chunk);
}

}  // namespace

void forget_words(void* start, size_t size) noexcept { forget_block(start, size, size); }

void copy_roots(const void* from, void* to, size_t size) noexcept {
  if (base::is_forked_child()) return;  // It has no collector.
  const auto* const old_words = static_cast<void* const*>(from);
  auto* const new_words = static_cast<void**>(to);
  for (size_t i = 0; i < size / sizeof(void*); ++i) {
    if (!is_root(&old_words[i])) continue;
    new_words[i] = old_words[i];
    remember_words(&new_words[i], sizeof(void*));
  }
}

}  // namespace tern::gc

// The standard's default does only the second step, so this suits any allocator. Standard containers and `delete`
// both free through it. It is weak, and gives way to a program's own.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wsized-deallocation"
#endif
// NOLINTNEXTLINE(misc-new-delete-overloads): it forwards to the program's own operator delete.
[[gnu::weak, gnu::noinline]] void operator delete(void* block, size_t size) noexcept {
  tern::gc::forget_foreign_block(block, size);
  ::operator delete(block);
}

// NOLINTNEXTLINE(misc-new-delete-overloads)
[[gnu::weak, gnu::noinline]] void operator delete(void* block, size_t size, std::align_val_t alignment) noexcept {
  tern::gc::forget_foreign_block(block, size, static_cast<size_t>(alignment));
  ::operator delete(block, alignment);
}

// NOLINTNEXTLINE(misc-new-delete-overloads)
[[gnu::weak, gnu::noinline]] void operator delete[](void* block, size_t size) noexcept {
  tern::gc::forget_foreign_block(block, size);
  ::operator delete[](block);
}
