// Finds the dead objects that have destructors.
//
// A dying object and all that it reaches get the mark kDying, so they outlast the sweep without counting as live.
// They are freed by the first cycle after the destructor has run, like any other garbage. So a destructor may pass
// a member on to live data, and even a resurrected object is never freed while something points to it.
#pragma once

#include <cstdint>

#include "mark/marker.h"

namespace tern::gc {

// Queues them for destruction, and returns the bytes that are kept only for that. For the collector, while finishing.
int64_t find_dying_objects(Marker& marker, uint64_t cycle);

}  // namespace tern::gc
