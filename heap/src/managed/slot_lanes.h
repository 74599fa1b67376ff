// The tables of ManagedSpan::lanes. For whoever owns the span.
#pragma once

#include "tern/heap/span.h"

namespace tern::heap {

// Lets the span hold objects of any lane. False if memory has run out.
bool keep_slot_lanes(Span& span);
// For a span with no objects.
void drop_slot_lanes(Span& span);

}  // namespace tern::heap
