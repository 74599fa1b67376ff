// Cuts runs from the free slots of a span. The caller has the span to itself, except that more slots may become free.
#pragma once

#include <cstddef>

#include "tern/heap/lane.h"

namespace tern::heap {

// How many slots a run should have, up to `most`, that starts at the free slot `first`.
size_t count_run(const Span& span, const Lane& lane, size_t first, size_t most);

// Makes the first `count` free slots from there on ready for the lane's objects, and gives them `colour`.
base::BumpRange cut_run(Span& span, const Lane& lane, size_t first, size_t count, Mark colour);

}  // namespace tern::heap
