#include "tern/base/backtrace.h"

#include <algorithm>
#include <utility>

#include "os/registers.h"
#include "tern/base/stack_walk.h"

namespace tern::base {
namespace {

struct Capture {
  std::span<uintptr_t> addresses;
  size_t fixed;  // Beyond this many, the rest of `addresses` is a ring of the latest frames.
  uintptr_t* bottoms = nullptr;
  size_t skip = 0;
  bool drops_handler = false;
  size_t count = 0;

  bool add(const Frame& frame) {
    if (skip > 0) return --skip, true;
    if (frame.is_exact && std::exchange(drops_handler, false)) count = 0;
    size_t index = count;
    if (index >= fixed) {
      const size_t ring = addresses.size() - fixed;
      if (ring == 0) return false;
      index = fixed + (index - fixed) % ring;
    }
    addresses[index] = frame.is_exact ? frame.pc : frame.pc - 1;
    if (bottoms != nullptr) bottoms[index] = reinterpret_cast<uintptr_t>(frame.sp);
    ++count;
    return true;
  }

  size_t from(const Frame& first) {
    walk_stack(first, [](const Frame& frame, void* self) { return static_cast<Capture*>(self)->add(frame); }, this);
    return count;
  }

  // Without the function that this is inlined in.
  TERN_INLINE size_t from_context_or_caller(const std::byte* context) {
    drops_handler = context != nullptr;
    skip = context != nullptr ? 0 : 1;
    return from(context != nullptr ? frame_of_context(context) : Frame::here());
  }
};

}  // namespace

[[gnu::noinline]] size_t capture_stack(std::span<uintptr_t> addresses, const std::byte* context) {
  return Capture{addresses, addresses.size()}.from_context_or_caller(context);
}

size_t capture_interrupted_stack(std::span<uintptr_t> addresses, const void* signal_context) {
  return Capture{addresses, addresses.size()}.from(interrupted_frame(signal_context));
}

[[gnu::noinline]] size_t capture_stack_ends(std::span<uintptr_t> addresses, const std::byte* context) {
  const size_t half = addresses.size() / 2;
  const size_t count = Capture{addresses, half}.from_context_or_caller(context);
  if (count > addresses.size()) {
    const std::span ring = addresses.subspan(half);
    std::rotate(ring.begin(), ring.begin() + static_cast<ptrdiff_t>((count - half) % ring.size()), ring.end());
  }
  return count;
}

[[gnu::noinline]] size_t capture_frames(std::span<uintptr_t> addresses, std::span<uintptr_t> bottoms,
                                        const std::byte* context) {
  return Capture{addresses, addresses.size(), bottoms.data()}.from_context_or_caller(context);
}

}  // namespace tern::base
