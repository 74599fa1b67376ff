// What happens when an unmanaged block is freed. A Ptr has no destructor, so a freed node of a std::map would go on
// retaining its object until malloc reused the bytes.
#include <new>

#include "destroy/destructors.h"
#include "roots/unmanaged_roots.h"
#include "tern/base/sanitizer.h"
#include "tern/gc/internal/barrier.h"
#include "tern/heap/free_observer.h"

namespace tern::gc {

void forget_words(void* start, size_t size) noexcept {
  const size_t roots = forget_roots(static_cast<std::byte*>(start), size);
  if (DestructorTally* tally = running_destructor_tally()) {
    tally->bytes_freed += size;
    tally->roots_freed += roots;
  } else {
    heap::free_interest()->every_block = 0;  // A destructor that parked has left it set on this thread.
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
  if (block != nullptr && !tern::base::is_sanitized()) tern::gc::forget_words(block, size);
  ::operator delete(block);
}
