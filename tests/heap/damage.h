// For showing that an invariant notices what it is for.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tern/heap/span.h"

namespace tern::test {

// Passes if `is_valid` says no while `field` has `value`, and yes before and after.
template <typename IsValid, typename T>
[[nodiscard]] testing::AssertionResult notices(IsValid is_valid, T& field, std::type_identity_t<T> value) {
  if (!is_valid()) return testing::AssertionFailure() << "it was not valid to begin with";
  const T before = std::exchange(field, value);
  const bool noticed = !is_valid();
  field = before;
  if (!is_valid()) return testing::AssertionFailure() << "it was not valid once mended";
  return testing::AssertionResult(noticed) << "the damage went unnoticed";
}

inline heap::PageEntry& entry_of(const heap::Span& span, size_t page = 0) {
  return heap::arena.pages[span.first_page() + page];
}

// A link that would fault if it were followed.
inline heap::Span* wild_span() { return reinterpret_cast<heap::Span*>(uintptr_t{64}); }

}  // namespace tern::test
