// All that the interpreter knows about who frees its objects. The benchmarks also build it on std::shared_ptr.
#pragma once

#ifdef WITH_SHARED_PTR

#include <memory>
#include <utility>

namespace interpreter {

template <typename T>
using Ref = std::shared_ptr<T>;

template <typename T, typename... Args>
Ref<T> make(Args&&... args) {
  return std::make_shared<T>(std::forward<Args>(args)...);
}

using std::dynamic_pointer_cast;

template <typename T>
struct RefFromThis : std::enable_shared_from_this<T> {
  Ref<T> ref_from_this() { return this->shared_from_this(); }
};

inline int run_main(const auto& body) { return body(); }

}  // namespace interpreter

#else

#include <tern/tern.h>

namespace interpreter {

template <typename T>
using Ref = tern::Ptr<T>;

using tern::dynamic_pointer_cast;
using tern::make;

template <typename T>
struct RefFromThis {
  Ref<T> ref_from_this() { return Ref<T>(static_cast<T*>(this)); }
};

inline int run_main(const auto& body) { return tern::run(body); }

}  // namespace interpreter

#endif
