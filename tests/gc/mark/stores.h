// Stores that leave no other trace of their objects.
#pragma once

#include "helpers/collector.h"

namespace tern::test {

// Stores an object that no root leads to, as a mutator would that had held it where the collector has yet to look.
inline void store(Ptr<Box>& slot, const Hidden& box) {
  without_a_trace([&] { slot = Ptr<Box>(gc::Adopt{}, box.reveal<Box>()); });
}

inline void link(const Hidden& parent, const Hidden& child) {
  without_a_trace([&] { store(parent.reveal<Box>()->next, child); });
}

}  // namespace tern::test
