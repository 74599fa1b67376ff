#include "tern/base/backtrace.h"

#include <unwind.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <utility>

#include TERN_LIBBACKTRACE_HEADER
#include "tern/base/fiber.h"
#include "tern/base/os.h"

namespace tern::base {
namespace {

struct Capture {
  std::span<uintptr_t> addresses;
  size_t fixed;  // Beyond this many, the rest of `addresses` is a ring of the latest frames.
  size_t skip;
  bool drops_handler;
  uintptr_t* bottoms;
  size_t count = 0;
};

_Unwind_Reason_Code add_frame(_Unwind_Context* frame, void* argument) {
  Capture& capture = *static_cast<Capture*>(argument);
  int interrupted = 0;
  const uintptr_t address = _Unwind_GetIPInfo(frame, &interrupted);
  if (address == 0) return _URC_NO_REASON;
  if (capture.skip > 0) {
    --capture.skip;
    return _URC_NO_REASON;
  }
  if (interrupted != 0 && std::exchange(capture.drops_handler, false)) capture.count = 0;
  size_t index = capture.count;
  if (index >= capture.fixed) {
    const size_t ring = capture.addresses.size() - capture.fixed;
    if (ring == 0) return _URC_END_OF_STACK;
    index = capture.fixed + (index - capture.fixed) % ring;
  }
  capture.addresses[index] = interrupted != 0 ? address : address - 1;
  if (capture.bottoms != nullptr) capture.bottoms[index] = _Unwind_GetCFA(frame);
  ++capture.count;
  return _URC_NO_REASON;
}

[[gnu::noinline]] void unwind(void* capture) {
  _Unwind_Backtrace(add_frame, capture);
  compiler_fence();  // No tail call: the callers count this frame.
}

// The two frames to skip are unwind() and its caller.
TERN_INLINE size_t capture(std::span<uintptr_t> addresses, size_t fixed, const std::byte* context,
                           uintptr_t* bottoms = nullptr) {
  Capture state{
      .addresses = addresses, .fixed = fixed, .skip = 2, .drops_handler = context != nullptr, .bottoms = bottoms};
  if (context == nullptr) {
    unwind(&state);
  } else {
    tern_call_from_context(context, unwind, &state);
  }
  return state.count;
}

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
  return capture(addresses, addresses.size(), context);
}

[[gnu::noinline]] size_t capture_stack_ends(std::span<uintptr_t> addresses, const std::byte* context) {
  const size_t half = addresses.size() / 2;
  const size_t count = capture(addresses, half, context);
  if (count > addresses.size()) {
    const std::span ring = addresses.subspan(half);
    std::rotate(ring.begin(), ring.begin() + static_cast<ptrdiff_t>((count - half) % ring.size()), ring.end());
  }
  return count;
}

[[gnu::noinline]] size_t capture_frames(std::span<uintptr_t> addresses, std::span<uintptr_t> bottoms,
                                        const std::byte* context) {
  return capture(addresses, addresses.size(), context, bottoms.data());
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
