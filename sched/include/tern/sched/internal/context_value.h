// The values that a Context carries: a list, innermost first. Not for users.
#pragma once

#include <utility>

#include "tern/gc/internal/allocation.h"
#include "tern/gc/ptr.h"

namespace tern::sched {

class Descriptor;
struct ContextNode;

struct ContextValue {
  const void* key = nullptr;
  Ptr<ContextValue> outer;
};

template <typename T>
struct TypedContextValue : ContextValue, gc::MemberState {
  explicit TypedContextValue(T&& from) : value(std::move(from)) {}

  // Visible, so that a program and its plugins agree on the address.
  [[gnu::visibility("default")]] static inline char type_key = 0;
  T value;
};

}  // namespace tern::sched
