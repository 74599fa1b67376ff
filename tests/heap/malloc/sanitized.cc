// Built with a sanitizer and tern::malloc. The sanitizer's allocator must be the one that answers.
#include <malloc.h>

#include <cstdlib>
#include <string>

#include "tern/malloc.h"

extern "C" int __sanitizer_get_ownership(const volatile void* block);  // NOLINT(bugprone-reserved-identifier)

int main() {
  void* block = malloc(100);
  auto* text = new std::string(100, 'x');
  malloc_trim(0);
  const bool stepped_aside =
      __sanitizer_get_ownership(block) != 0 && __sanitizer_get_ownership(text) != 0 && tern_malloc_owns(text) == 0;
  delete text;
  free(block);
  return stepped_aside ? 0 : 1;
}
