// Spaces out the checked build's walks of a structure that grows with the heap. A walk at every change would make the
// cost of a program quadratic, so each change checks only what it touched, and saves up for the next walk.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tern::heap {

// The structure's lock guards it.
class WalkBudget {
 public:
  // Counts a change. True if those since the last walk have paid for one over `pages`.
  bool allows(size_t pages) {
    if (++changes_ * kPagesPerChange < pages) return false;
    changes_ = 0;
    return true;
  }

 private:
  // A guess: walking this many costs about as much as the change. A heap of 8 MiB is walked at every 16th.
  static constexpr size_t kPagesPerChange = 64;

  uint32_t changes_ = 0;
};

}  // namespace tern::heap
