#pragma once

#include <algorithm>

namespace tern::analysis {

// Sorts a repeated field of messages by `key`, the greatest first.
template <typename Field, typename Key>
void sort_down(Field& field, Key key) {
  std::sort(field.pointer_begin(), field.pointer_end(),
            [&](const auto* a, const auto* b) { return key(*a) > key(*b); });
}

}  // namespace tern::analysis
