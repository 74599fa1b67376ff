#include "tern/base/sanitizer.h"

#include <link.h>
#include <sys/mman.h>

#include <cinttypes>
#include <cstdio>

#include "tern/base/internal/bits.h"

extern "C" {
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_set_fiber_name(void* fiber, const char* name);
// NOLINTNEXTLINE(readability-identifier-naming)
[[gnu::weak]] void AnnotateBenignRaceSized(const char* file, int line, const void* start, size_t size,
                                           const char* reason);
[[gnu::weak]] void __asan_poison_memory_region(const volatile void* start, size_t size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, size_t size);
[[gnu::weak]] void* __asan_get_current_fake_stack();
[[gnu::weak]] void* __asan_addr_is_in_fake_stack(void* fake_stack, void* address, void** begin, void** end);
[[gnu::weak]] void __lsan_register_root_region(const void* start, size_t size);
[[gnu::weak]] int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void*, size_t),
                                                            void (*on_free)(const volatile void*));
[[gnu::weak]] int __sanitizer_get_ownership(const volatile void* block);
[[gnu::weak]] size_t __sanitizer_get_allocated_size(const volatile void* block);
// Made for Java's finalizers: orders the caller after all that any thread has done.
[[gnu::weak]] void __tsan_java_finalize();
}

namespace tern::base {

void poison(const void* start, size_t size) {
  if (has_asan()) __asan_poison_memory_region(start, size);
}

void unpoison(const void* start, size_t size) {
  if (has_asan()) __asan_unpoison_memory_region(start, size);
}

bool has_lsan() { return __lsan_register_root_region != nullptr; }

void add_leak_root(const void* start, size_t size) {
  if (has_lsan()) __lsan_register_root_region(start, size);
}

void watch_sanitizer_frees(void (*hook)(void*, size_t) noexcept) {
  if (!is_sanitized()) return;
  static const auto watcher = hook;
  __sanitizer_install_malloc_and_free_hooks([](const volatile void*, size_t) {},
                                            [](const volatile void* block) {
                                              if (__sanitizer_get_ownership(block) == 0) return;
                                              watcher(const_cast<void*>(block), __sanitizer_get_allocated_size(block));
                                            });
}

void* current_fake_stack() { return has_asan() ? __asan_get_current_fake_stack() : nullptr; }

std::span<const std::byte> fake_frame_at(void* fake_stack, const void* address) {
  void* begin = nullptr;
  void* end = nullptr;
  if (fake_stack == nullptr ||
      __asan_addr_is_in_fake_stack(fake_stack, const_cast<void*>(address), &begin, &end) == nullptr) {
    return {};
  }
  return {static_cast<const std::byte*>(begin), static_cast<const std::byte*>(end)};
}

void race_release_for_all_threads(const void* key) {
  if (has_tsan()) __tsan_java_finalize();
  race_release(key);
}

void SanitizerFiber::adopt_thread() {
  tsan = __tsan_get_current_fiber();
  const auto excuse = [](dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
    for (const auto& header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (header.p_type != PT_TLS || object->dlpi_tls_data == nullptr) continue;
      AnnotateBenignRaceSized(__FILE__, __LINE__, object->dlpi_tls_data, header.p_memsz, "thread-local");
    }
    return 0;
  };
  dl_iterate_phdr(excuse, nullptr);
}

void SanitizerFiber::begin(std::byte* low, std::byte* high, uint64_t goroutine_id) {
  {
    // TSan's mmap forgets who has used the range, if it is not to count as a write.
    const RacesIgnored ignored;
    static_cast<void>(mmap(low, align_up(high, kOsPageSize) - low, PROT_READ | PROT_WRITE,
                           MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  }
  tsan = __tsan_create_fiber(0);
  char name[32];
  snprintf(name, sizeof name, "goroutine %" PRIu64, goroutine_id);
  __tsan_set_fiber_name(tsan, name);
}

void SanitizerFiber::end() const { __tsan_destroy_fiber(tsan); }

}  // namespace tern::base
