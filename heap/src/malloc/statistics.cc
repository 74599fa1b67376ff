// glibc's calls for asking about malloc and tuning it. Left undefined, they would describe an unused heap, and in a
// static link bring in glibc's malloc. They are weak because the sanitizers define some of them.
#include <malloc.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "tern/heap/page_heap.h"

#define TERN_WEAK_EXPORT [[gnu::weak, gnu::visibility("default")]]

#if !__GLIBC_PREREQ(2, 33)
// The library may still be preloaded into a program that was built for a later glibc.
struct mallinfo2 {
  size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};
#endif

namespace {

// Whole pages, with the free slots in them. `keepcost` stays zero, which tells base::malloc_is_glibcs that it is not.
struct mallinfo2 usage() {
  const tern::heap::PageStats pages = tern::heap::page_stats();
  struct mallinfo2 info{};
  info.arena = pages.malloc + pages.free_resident;
  info.uordblks = pages.malloc;
  info.fordblks = pages.free_resident;
  return info;
}

int saturated(size_t bytes) { return static_cast<int>(std::min<size_t>(bytes, INT_MAX)); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

TERN_WEAK_EXPORT struct mallinfo2 mallinfo2() noexcept { return usage(); }

TERN_WEAK_EXPORT struct mallinfo mallinfo() noexcept {
  const struct mallinfo2 wide = usage();
  struct mallinfo info{};
  info.arena = saturated(wide.arena);
  info.uordblks = saturated(wide.uordblks);
  info.fordblks = saturated(wide.fordblks);
  return info;
}

TERN_WEAK_EXPORT void malloc_stats() noexcept {
  const struct mallinfo2 info = usage();
  fprintf(stderr, "system bytes     = %10zu\nin use bytes     = %10zu\n", info.arena, info.uordblks);
}

TERN_WEAK_EXPORT int malloc_info(int options, FILE* out) noexcept {
  if (options != 0) {
    errno = EINVAL;
    return -1;
  }
  const struct mallinfo2 info = usage();
  fprintf(out,
          "<malloc version=\"1\">\n<total type=\"rest\" count=\"0\" size=\"%zu\"/>\n"
          "<system type=\"current\" size=\"%zu\"/>\n</malloc>\n",
          info.fordblks, info.arena);
  return 0;
}

// No parameter applies to Tern. glibc reports success for those that it does not know, too.
TERN_WEAK_EXPORT int mallopt(int /*parameter*/, int /*value*/) noexcept { return 1; }

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
