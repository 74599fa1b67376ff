// Closures in managed memory, whose raw pointers and references keep their objects alive. Not for users.
//
// A raw capture is stored without a barrier: as the closure is made, and whenever a mutable one assigns to it. So while
// a stack points at such an object, the collector scans it with that stack (see visit_frames). Whoever has written to
// it runs the barrier on all its words before letting go.
#pragma once

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

#include "tern/gc/internal/barrier.h"
#include "tern/gc/make.h"

namespace tern::gc {

template <typename F>
inline constexpr bool kMayCapture = std::is_class_v<F> && sizeof(F) >= sizeof(void*);

// Whether a call may assign to a capture.
template <typename F, typename... Args>
concept ChangesCaptures = kMayCapture<F> && !(requires { &F::operator(); } && std::is_invocable_v<const F&, Args...>);

// Call it after writing to a closure, while a Ptr on the stack still holds that.
template <typename F>
TERN_INLINE void remember_captures(const F* closure) noexcept {
  base::escape(closure);
  const size_t first = heap::arena.offset_of(closure) / sizeof(void*);
  if (sizeof(F) > heap::kCardSize || !is_quiet(first) || !is_quiet(first + (sizeof(F) - 1) / sizeof(void*)))
      [[unlikely]] {
    remember_words(closure, sizeof(F));
  }
}

// For the length of a call that may throw.
template <typename F, bool kChanges>
class CapturesInUse {
 public:
  TERN_INLINE explicit CapturesInUse(const F* closure) : closure_(closure) {}
  TERN_INLINE ~CapturesInUse() {
    if constexpr (kChanges) remember_captures(closure_);
  }
  CapturesInUse(const CapturesInUse&) = delete;
  CapturesInUse& operator=(const CapturesInUse&) = delete;

 private:
  const F* closure_;
};

// Unless `kDestructor`, its owner destroys it.
template <typename F, bool kDestructor = !std::is_trivially_destructible_v<F>, typename... Args>
TERN_INLINE Ptr<F> make_closure(Args&&... args) {
  using Kind = KindOf<F, kDestructor, kMayCapture<F>>;
  std::byte* const slot = Kind::allocate();
  Ptr<F> closure(AdoptNew{}, reinterpret_cast<F*>(slot));
  ::new (slot) F(std::forward<Args>(args)...);
  Kind::note_constructed(slot);
  if constexpr (kMayCapture<F>) remember_captures(closure.get());
  return closure;
}

}  // namespace tern::gc
