#include "tern/base/stack_walk.h"

#include <algorithm>
#include <atomic>
#include <optional>

#include "os/registers.h"
#include "tern/base/fault_safe.h"
#include "tern/base/fiber.h"
#include "tern/base/internal/bits.h"
#include "tracing/frame_rules.h"

namespace tern::base {
namespace {

constexpr size_t kWord = sizeof(uintptr_t);

std::atomic<uintptr_t> thread_entry{0};

bool started_its_stack(const Frame& outermost) {
  constexpr uintptr_t kEntryCode = 64;  // Each of these two calls on within this many bytes.
  return outermost.pc - reinterpret_cast<uintptr_t>(tern_start_context) < kEntryCode || outermost.pc == thread_entry ||
         outermost.pc - program_entry() < kEntryCode;
}

class Walker {
 public:
  enum class Step : uint8_t { returned, left_handler, at_end, lost };

  // `known` is readable. Frames that do not `stand_still` are not followed beyond it.
  Walker(const Frame& first, StackBounds known, bool stand_still)
      : frame(first), known_(known), stands_still_(stand_still), rules_(stand_still) {}

  TERN_INLINE Step step() {
    // A return address may lie past the end of a function that ends in a call.
    const FrameRule rule = rules_.at(frame.pc - (frame.is_exact ? 0 : 1));
    if (rule.kind == FrameRule::kCall) [[likely]] {
      return move_to(caller(rule), Step::returned);
    }
    if (rule.kind == FrameRule::kOutermost) return Step::at_end;
    if (rule.kind == FrameRule::kUnknown || !is_readable(frame.sp) || !is_readable(frame.sp + sizeof(mcontext_t))) {
      return Step::lost;
    }
    return move_to(interrupted_frame(frame.sp), Step::left_handler);
  }

  Frame frame;

 private:
  // Far more than handlers nest. It ends a walk that damage has led in a circle.
  static constexpr int kMaxStackChanges = 16;

  TERN_INLINE bool is_readable(const std::byte* word) {
    if (known_.contains(word)) [[likely]] {
      return true;
    }
    const uintptr_t page = align_down(reinterpret_cast<uintptr_t>(word), kOsPageSize);
    if (page != probed_page_ && (!stands_still_ || !can_read(word))) return false;
    probed_page_ = page;
    return true;
  }

  TERN_INLINE bool load(uintptr_t address, uintptr_t& word) {
    const auto* const at = reinterpret_cast<const std::byte*>(address);
    if (address % kWord != 0 || !is_readable(at)) return false;
    word = racy_load(at);
    return true;
  }

  TERN_INLINE bool restore(uint64_t saved, uintptr_t sp, uintptr_t& word) {
    return saved == FrameRule::kUnchanged || load(saved == FrameRule::kAtFp ? frame.fp : sp - saved * kWord, word);
  }

  TERN_INLINE std::optional<Frame> caller(FrameRule rule) {
    uintptr_t sp = rule.base == FrameRule::kSp   ? reinterpret_cast<uintptr_t>(frame.sp)
                   : rule.base == FrameRule::kFp ? frame.fp
                                                 : frame.bx;
    sp += rule.offset;
    if (rule.is_indirect && !load(sp, sp)) return std::nullopt;
    sp += rule.addend;
    Frame next{.sp = reinterpret_cast<std::byte*>(sp), .fp = frame.fp, .bx = frame.bx};
    if (!load(sp - kWord, next.pc) || !restore(rule.fp, sp, next.fp) || !restore(rule.bx, sp, next.bx)) {
      return std::nullopt;
    }
    return next;
  }

  TERN_INLINE Step move_to(const std::optional<Frame>& next, Step step) {
    if (!next || next->pc == 0) return Step::lost;
    if (next->sp <= frame.sp && (!stands_still_ || ++stack_changes_ > kMaxStackChanges)) return Step::lost;
    frame = *next;
    return step;
  }

  StackBounds known_;
  bool stands_still_;
  int stack_changes_ = 0;
  uintptr_t probed_page_ = 1;
  FrameRules rules_;
};

using Step = Walker::Step;

}  // namespace

Frame frame_of_context(const std::byte* context) {
  const auto word = [&](size_t offset) { return racy_load(context + offset); };
  return {.pc = word(offsetof(SavedContext, return_address)),
          .sp = const_cast<std::byte*>(context) + sizeof(SavedContext),
          .fp = word(offsetof(SavedContext, rbp)),
          .bx = word(offsetof(SavedContext, rbx))};
}

void walk_stack(const Frame& first, bool (*visit)(const Frame&, void*), void* argument) {
  std::byte* const own_page = align_down(stack_pointer(), kOsPageSize);
  Walker walker(first, {own_page, own_page + kOsPageSize}, true);
  while (visit(walker.frame, argument) && walker.step() < Step::at_end) {
  }
}

LiveFrames find_live_frames(const Frame& innermost, StackBounds stack) {
  LiveFrames live{.low = stack.high, .signal_frame = {}};
  // The main thread's stack is only mapped as deep as it has been.
  Walker walker(innermost, {stack.contains(innermost.sp) ? innermost.sp : stack.high, stack.high}, true);
  for (;;) {
    const std::byte* const sp = walker.frame.sp;
    if (stack.contains(sp)) live.low = std::min(live.low, sp);
    const Step step = walker.step();
    if (step == Step::left_handler) {
      live.signal_frame = saved_registers(sp);
      const std::byte* const red_zone = walker.frame.sp - kRedZone;
      if (stack.contains(red_zone)) live.low = std::min(live.low, red_zone);
    } else if (step != Step::returned) {
      live.are_all = step == Step::at_end && stack.contains(sp) && started_its_stack(walker.frame);
      return live;
    }
  }
}

bool is_innermost_context(const std::byte* context, StackBounds stack) {
  if (!stack.contains(context) || !stack.contains(context + sizeof(SavedContext))) return false;
  Walker walker(frame_of_context(context), {const_cast<std::byte*>(context), stack.high}, false);
  Step step = Step::returned;
  while (step == Step::returned) step = walker.step();
  return step == Step::at_end && started_its_stack(walker.frame);
}

void note_thread_entry() {
  if (thread_entry != 0) return;
  Walker walker(Frame::here(), {}, true);
  Step step = Step::returned;
  while (step == Step::returned) step = walker.step();
  if (step == Step::at_end && !started_its_stack(walker.frame)) thread_entry = walker.frame.pc;
}

}  // namespace tern::base
