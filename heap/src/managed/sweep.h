#pragma once

#include <cstdint>

#include "tern/heap/span.h"

namespace tern::heap {

enum class Swept : uint8_t { empty, has_room, full, all_marked };

// Frees the slots that the last cycle left unmarked. It reads only marks, never objects. The caller owns the span.
Swept sweep(Span& span, SizeClass size_class);

}  // namespace tern::heap
