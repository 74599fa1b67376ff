#pragma once

#include "tern/heap/shelf.h"

namespace tern::heap {

// Frees the slots that the last cycle left unmarked. It reads only marks, never objects. The caller owns the span.
Swept sweep(Span& span, SizeClass size_class);

// Invariants, for whoever owns the span.
// Whether each slot's mark is one of mark_rules.h, and what follows the last slot reads as free.
bool has_legal_marks(const Span& span, SizeClass size_class);
// Whether its marks and its record are as a sweep in this epoch leaves them.
bool is_swept(const Span& span, SizeClass size_class);
bool is_full(const Span& span, SizeClass size_class);

}  // namespace tern::heap
