// Vector<T>: std::vector, with its elements in managed memory, so that cycles through it are collected.
//
// It has std::vector's interface, complexity, iterator rules and exception guarantees, without an allocator, and with
// append_range, insert_range and assign_range. Beyond those:
//  - Any argument, even a range, may refer to the vector's own elements.
//  - Vector<bool> holds plain bools.
//  - It is trivially destructible if T is complete and trivially destructible.
//
// A managed std::vector shares its code, and std::vector<Ptr<T>> is a Vector<Ptr<T>>. That must hold wherever Ptr is
// known, so ptr.h brings in the class, which is in internal/vector_class.h.
#pragma once

#include "tern/gc/ptr.h"  // IWYU pragma: export
