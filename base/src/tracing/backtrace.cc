#include "tern/base/backtrace.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <utility>

#include TERN_LIBBACKTRACE_HEADER
#include "os/registers.h"
#include "tern/base/internal/os.h"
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

// libbacktrace reads the program's files once, and would remember for ever that it lacked a descriptor or memory for
// that. Starting over leaks what it had read, so the pauses between attempts double.
class Symbolizer {
 public:
  backtrace_state* state() {
    if (Nanos due = next_attempt_; now() >= due && next_attempt_.compare_exchange_strong(due, kForever))
      state_ = nullptr;
    backtrace_state* present = state_;
    if (present != nullptr) return present;
    backtrace_state* const fresh = backtrace_create_state(nullptr, /*threaded=*/1, on_error, nullptr);
    return state_.compare_exchange_strong(present, fresh) ? fresh : present;
  }

  static void on_error(void* data, const char* message, int error);

 private:
  std::atomic<backtrace_state*> state_{nullptr};
  std::atomic<Nanos> next_attempt_{kForever};
  std::atomic<Nanos> pause_{100 * kMillisecond};
};
constinit Symbolizer symbolizer;

void Symbolizer::on_error(void* /*data*/, const char* /*message*/, int error) {
  if (error != EMFILE && error != ENFILE && error != ENOMEM) return;
  const Nanos pause = symbolizer.pause_;
  if (Nanos none = kForever; symbolizer.next_attempt_.compare_exchange_strong(none, now() + pause)) {
    symbolizer.pause_ = 2 * pause;
  }
}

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

std::span<SourceFrame> symbolize(uintptr_t address, std::span<SourceFrame> frames) {
  backtrace_state* const state = symbolizer.state();
  struct Found {
    std::span<SourceFrame> frames;
    size_t count = 0;
  } found{frames};
  frames[0] = {};
  if (state == nullptr) return frames.first(1);

  const auto on_line = [](void* data, uintptr_t, const char* file, int line, const char* function) {
    Found& so_far = *static_cast<Found*>(data);
    so_far.count = std::min(so_far.count + 1, so_far.frames.size());
    so_far.frames[so_far.count - 1] = {.function = function, .file = file, .line = line};
    return 0;
  };
  backtrace_pcinfo(state, address, on_line, Symbolizer::on_error, &found);
  frames = frames.first(std::max<size_t>(found.count, 1));

  // The symbol table has the qualified name of a lambda or a static function, where the debug information has not.
  const auto on_symbol = [](void* data, uintptr_t at, const char* symbol, uintptr_t start, uintptr_t) {
    if (symbol == nullptr) return;
    static_cast<SourceFrame*>(data)->function = symbol;
    static_cast<SourceFrame*>(data)->offset = at + 1 - start;
  };
  backtrace_syminfo(state, address, on_symbol, Symbolizer::on_error, &frames.back());
  return frames;
}

}  // namespace tern::base
