// The containers' checks of indexes and positions. Not for users.
#pragma once

#include <cstddef>  // Turns _GLIBCXX_DEBUG into _GLIBCXX_ASSERTIONS.

#include "tern/base/internal/arch.h"

namespace tern::gc {

// Not inline, as files may differ. No layout depends on it.
#if defined(_GLIBCXX_ASSERTIONS) || defined(TERN_CHECKED)
constexpr bool kChecksBounds = true;
#else
constexpr bool kChecksBounds = false;
#endif

// Each ends the process with a report.
[[noreturn, gnu::cold]] void report_bad_index(const char* function, size_t index, size_t size);
[[noreturn, gnu::cold]] void report_backward_range(const char* function, size_t first, size_t last);
[[noreturn, gnu::cold]] void report_empty(const char* function);
[[noreturn, gnu::cold]] void report_bad_map_iterator(const char* how);

// Of an element.
TERN_INLINE void check_index(const char* function, size_t index, size_t size) {
  if (kChecksBounds && index >= size) report_bad_index(function, index, size);
}

// Of an element, or the end.
TERN_INLINE void check_position(const char* function, size_t index, size_t size) {
  if (kChecksBounds && index > size) report_bad_index(function, index, size);
}

TERN_INLINE void check_range(const char* function, size_t first, size_t last, size_t size) {
  check_position(function, first, size);
  check_position(function, last, size);
  if (kChecksBounds && first > last) report_backward_range(function, first, last);
}

TERN_INLINE void check_not_empty(const char* function, size_t size) {
  if (kChecksBounds && size == 0) report_empty(function);
}

}  // namespace tern::gc
