// Every value that a mark byte may have, and what sweeping makes of it. The invariants and the tests read this list.
// sweep.cc does the same sixteen marks at a time, and is tested against it.
#pragma once

#include <cstdint>

#include "tern/heap/span.h"

namespace tern::heap {

enum class Fate : uint8_t { kept, kept_if_marked, made_young, freed };

struct MarkRule {
  Mark mark;
  Fate fate;

  // `marked` is the mark of the cycle that has just ended.
  constexpr Mark after_sweep(Mark marked) const {
    if (fate == Fate::made_young) return kYoung;
    return fate == Fate::kept || (fate == Fate::kept_if_marked && mark == marked) ? mark : kFree;
  }
};

inline constexpr MarkRule kMarkRules[] = {
    {kFree, Fate::kept},        {kEven, Fate::kept_if_marked}, {kOdd, Fate::kept_if_marked}, {kYoung, Fate::freed},
    {kDying, Fate::made_young}, {kFresh, Fate::made_young},    {kSuspect, Fate::kept},
};

}  // namespace tern::heap
