// Pool<T>: objects that are worth reusing, kept until the collector finds them idle. Go's sync.Pool.
#pragma once

#include <type_traits>
#include <utility>

#include "tern/gc/function.h"
#include "tern/gc/internal/pool_core.h"
#include "tern/gc/make.h"

namespace tern {

// Any goroutine or thread may call any method, and none of them waits for another caller. An item that nobody takes
// is dropped as the second cycle after its put() starts. The pool may miss an item that it holds, so it is no place
// for things that must be closed or counted. It may be a global, a local or a member, and is trivially destructible.
template <typename T>
class Pool {
 public:
  constexpr Pool() noexcept = default;
  // `factory` may be called from several threads at once.
  explicit Pool(Function<Ptr<T>()> factory) noexcept : factory_(std::move(factory)) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // An item as it was put. If there is none, a new one from the factory, or else make<T>(), or else null.
  [[nodiscard]] TERN_INLINE Ptr<T> get() {
    if (void* const item = core_.take_own()) [[likely]] {
      return {gc::Adopt{}, static_cast<T*>(item)};
    }
    return get_slow();
  }

  // An item, or null.
  [[nodiscard]] Ptr<T> try_get() {
    if (void* const item = core_.take_own()) return {gc::Adopt{}, static_cast<T*>(item)};
    return static_pointer_cast<T>(core_.take_slow());
  }

  // The caller must not use the item afterwards. Null is ignored.
  TERN_INLINE void put(const Ptr<T>& item) {
    if (item) core_.put(const_cast<std::remove_cv_t<T>*>(item.get()));
  }

 private:
  [[gnu::noinline]] Ptr<T> get_slow() {
    if (const Ptr<void> item = core_.take_slow()) return static_pointer_cast<T>(item);
    if (factory_) return factory_();
    if constexpr (std::is_default_constructible_v<T>) {
      return make<T>();
    } else {
      return nullptr;
    }
  }

  gc::PoolCore core_;
  Function<Ptr<T>()> factory_;
};

}  // namespace tern
