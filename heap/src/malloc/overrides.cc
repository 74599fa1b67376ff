// malloc's family and the operators, with glibc's behaviour at the edges.
//
// The linker takes this file from the archive for `malloc`, unless a sanitizer's runtime, which comes first, has
// defined that. So it may define only what the sanitizers define too, and weakly, as they do. Every operator is
// here, because one that was left out could come from another allocator that the program links.
//
// A program that is linked with -static has no sanitizer. It gets a second build of this file, in which malloc, free
// and realloc are strong, because mold prefers libc.a's strong definition to a weak one that comes first.
#include <malloc.h>

#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>

#include "malloc/allocator.h"
#include "malloc/new_failure.h"
#include "tern/base/fatal.h"
#include "tern/base/no_preempt.h"

// Starting on a cache line, each fast path takes the fewest fetches.
#define TERN_STRONG_ENTRY TERN_NO_PREEMPT [[gnu::visibility("default"), gnu::aligned(tern::base::kCacheLine)]]
#define TERN_ENTRY TERN_STRONG_ENTRY [[gnu::weak]]

// For the three that are strong in libc.a.
#ifdef TERN_MALLOC_STATIC
#define TERN_CONTESTED_ENTRY TERN_STRONG_ENTRY
#else
#define TERN_CONTESTED_ENTRY TERN_ENTRY
#endif

// Null unless a static link has taken in glibc's malloc. libc.so does not export it.
extern "C" [[gnu::weak]] void __malloc_fork_lock_parent();

// NOLINTNEXTLINE: the linker names them.
extern "C" [[gnu::visibility("hidden")]] const char __start_tern_no_preempt[], __stop_tern_no_preempt[];
constinit tern::base::NoPreemptCode tern_no_preempt_code{__start_tern_no_preempt, __stop_tern_no_preempt};

using namespace tern::heap;  // NOLINT(google-build-using-namespace)
using tern::base::kOsPageSize;

// Without debug information, only its namespace tells a frame of these functions from one of the program's.
namespace tern::heap {
namespace {

// Has the linker take the functions that are defined elsewhere.
[[gnu::used]] constexpr auto kTrim = malloc_trim;
[[gnu::used]] constexpr auto kStatistics = malloc_stats;
#ifdef TERN_MALLOC_STATIC
extern "C" void* __libc_malloc(size_t size);
[[gnu::used]] constexpr auto kGlibcNames = __libc_malloc;
#endif

// Fork handlers that are registered early run last before a fork, after those that may still allocate.
[[gnu::constructor(101)]] void start() {
  if (__malloc_fork_lock_parent != nullptr) {
    tern::base::fatal(
        "this static program has glibc's malloc beside Tern's, and each would be given the other's blocks. Link the "
        "CMake target tern::malloc, or with the flags of `pkg-config --libs tern-malloc`");
  }
  start_malloc();
}

void* or_set_errno(void* block) {
  if (block == nullptr) [[unlikely]] {
    errno = ENOMEM;
  }
  return block;
}

[[gnu::noinline]] void* malloc_any(size_t size) noexcept { return or_set_errno(allocate_block(size)); }

[[gnu::noinline]] void* new_any(size_t size, size_t alignment) {
  void* block = allocate_block(size, alignment);
  return block != nullptr ? block : retry_new(size, std::align_val_t{alignment});
}

[[gnu::noinline]] void* malloc_slow(size_t size) noexcept {
  void* block;
  return own_block_cache().try_allocate_large(size, block) ? block : malloc_any(size);
}

[[gnu::noinline]] void* new_slow(size_t size) {
  void* block;
  return own_block_cache().try_allocate_large(size, block) ? block : new_any(size, kMallocAlignment);
}

[[gnu::noinline]] void* realloc_slow(void* block, size_t size) noexcept {
  if (size != 0) return or_set_errno(reallocate_block(block, size));
  free_inline(block);
  return nullptr;
}

TERN_INLINE void* malloc_inline(size_t size) {
  void* block;
  return own_block_cache().try_allocate(size, block) ? block : malloc_slow(size);
}

TERN_INLINE void* memalign_inline(size_t alignment, size_t size) {
  if (alignment > size_t{1} << 63) {
    errno = EINVAL;
    return nullptr;
  }
  return or_set_errno(allocate_aligned(size, std::bit_ceil(alignment)));
}

TERN_INLINE void* realloc_inline(void* block, size_t size) {
  if (block == nullptr) return malloc_inline(size);
  const PageEntry* const page = own_block_cache().page_of_small(block);
  if (page != nullptr && is_near_enough(size, kBlockClasses[page->size_class].size)) return block;
  return realloc_slow(block, size);
}

// A product that overflows becomes a size that is refused.
TERN_INLINE size_t product(size_t count, size_t size) {
  size_t bytes;
  return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

}  // namespace
}  // namespace tern::heap

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

TERN_CONTESTED_ENTRY void* malloc(size_t size) noexcept { return malloc_inline(size); }
TERN_CONTESTED_ENTRY void free(void* block) noexcept { free_inline(block); }

TERN_ENTRY void* calloc(size_t count, size_t size) noexcept {
  const size_t bytes = product(count, size);
  void* block;
  if (own_block_cache().try_allocate(bytes, block)) return std::memset(block, 0, bytes);
  return or_set_errno(allocate_zeroed_block(bytes));
}

TERN_CONTESTED_ENTRY void* realloc(void* block, size_t size) noexcept { return realloc_inline(block, size); }
TERN_ENTRY void* reallocarray(void* block, size_t count, size_t size) noexcept {
  return realloc_inline(block, product(count, size));
}

TERN_ENTRY int posix_memalign(void** result, size_t alignment, size_t size) noexcept {
  if (alignment < sizeof(void*) || (alignment & (alignment - 1)) != 0) return EINVAL;
  void* block = allocate_aligned(size, alignment);
  if (block == nullptr) return ENOMEM;
  *result = block;
  return 0;
}

TERN_ENTRY void* memalign(size_t alignment, size_t size) noexcept { return memalign_inline(alignment, size); }
TERN_ENTRY void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign_inline(alignment, size); }
TERN_ENTRY void* valloc(size_t size) noexcept { return memalign_inline(kOsPageSize, size); }
// A block's size is a multiple of its alignment already.
TERN_ENTRY void* pvalloc(size_t size) noexcept { return memalign_inline(kOsPageSize, size); }

TERN_ENTRY size_t malloc_usable_size(void* block) noexcept { return block != nullptr ? block_size(block) : 0; }

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

TERN_ENTRY void* operator new(size_t size) {
  void* block;
  return own_block_cache().try_allocate(size, block) ? block : new_slow(size);
}

TERN_ENTRY void* operator new(size_t size, std::align_val_t alignment) {
  const auto bytes = static_cast<size_t>(alignment);
  void* block;
  return try_allocate_aligned(size, bytes, block) ? block : new_any(size, bytes);
}

TERN_ENTRY void operator delete(void* block) noexcept { free_inline(block); }
TERN_ENTRY void operator delete(void* block, std::align_val_t /*unused*/) noexcept { free_inline(block); }

// The rest forward as the standard says, because the program may have replaced any of the four above.

// The collector has one too, for other allocators. This one wins by coming first on the link line.
TERN_ENTRY void operator delete(void* block, size_t /*unused*/) noexcept { operator delete(block); }
TERN_ENTRY void operator delete(void* block, size_t /*unused*/, std::align_val_t alignment) noexcept {
  operator delete(block, alignment);
}

TERN_ENTRY void* operator new[](size_t size) { return operator new(size); }
TERN_ENTRY void operator delete[](void* block) noexcept { operator delete(block); }
TERN_ENTRY void operator delete[](void* block, size_t /*unused*/) noexcept { operator delete[](block); }

TERN_ENTRY void* operator new[](size_t size, std::align_val_t alignment) { return operator new(size, alignment); }
TERN_ENTRY void operator delete[](void* block, std::align_val_t alignment) noexcept {
  operator delete(block, alignment);
}
TERN_ENTRY void operator delete[](void* block, size_t /*unused*/, std::align_val_t alignment) noexcept {
  operator delete[](block, alignment);
}

TERN_ENTRY void* operator new(size_t size, const std::nothrow_t& /*unused*/) noexcept {
  return new_or_null(NewForm::single, size, std::align_val_t{kMallocAlignment});
}
TERN_ENTRY void* operator new[](size_t size, const std::nothrow_t& /*unused*/) noexcept {
  return new_or_null(NewForm::array, size, std::align_val_t{kMallocAlignment});
}
TERN_ENTRY void* operator new(size_t size, std::align_val_t alignment, const std::nothrow_t& /*unused*/) noexcept {
  return new_or_null(NewForm::aligned, size, alignment);
}
TERN_ENTRY void* operator new[](size_t size, std::align_val_t alignment, const std::nothrow_t& /*unused*/) noexcept {
  return new_or_null(NewForm::aligned_array, size, alignment);
}

TERN_ENTRY void operator delete(void* block, const std::nothrow_t& /*unused*/) noexcept { operator delete(block); }
TERN_ENTRY void operator delete[](void* block, const std::nothrow_t& /*unused*/) noexcept { operator delete[](block); }
TERN_ENTRY void operator delete(void* block, std::align_val_t alignment, const std::nothrow_t& /*unused*/) noexcept {
  operator delete(block, alignment);
}
TERN_ENTRY void operator delete[](void* block, std::align_val_t alignment, const std::nothrow_t& /*unused*/) noexcept {
  operator delete[](block, alignment);
}
