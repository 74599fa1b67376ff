// A program that is linked with -static. Any name of glibc's malloc that Tern left undefined would bring in all of it.
#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "tern/malloc.h"
#include "tern/tern.h"

extern "C" void* __libc_malloc(size_t size);
extern "C" void __libc_free(void* block);

namespace {

int failures = 0;

void check(bool condition, const char* what) {
  if (!condition) fprintf(stderr, "%d: not true that %s\n", ++failures, what);
}

void check_and_free(void* block, const char* what) {
  check(tern_malloc_owns(block) != 0, what);
  free(block);
}

}  // namespace

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

int main() {
  check_and_free(malloc(40), "malloc is Tern's");
  check_and_free(calloc(5, 8), "calloc is Tern's");
  check_and_free(realloc(calloc(5, 8), 4000), "realloc is Tern's");
  check_and_free(aligned_alloc(64, 64), "aligned_alloc is Tern's");
  check_and_free(realpath("/", nullptr), "the C library uses Tern's malloc");
  check(tern_malloc_owns(std::string(100, 'x').data()) != 0, "new is Tern's");
  check_and_free(__libc_malloc(40), "__libc_malloc is Tern's");
  __libc_free(malloc(40));

  check(mallinfo().uordblks > 0 && mallinfo2().uordblks > 0, "mallinfo sees memory in use");
  check(mallopt(M_ARENA_MAX, 1) == 1, "mallopt succeeds");
  check(malloc_info(0, stdout) == 0, "malloc_info succeeds");
  malloc_stats();
  malloc_trim(0);

  tern::run([] {
    const tern::Ptr<std::string> text = tern::make<std::string>(100, 'x');
    tern::collect();
    check(*text == std::string(100, 'x'), "a live object outlasts a cycle");
  });
  return failures;
}
