// What holds of a managed span's marks. Markers never run during a sweep, so the marks stand still meanwhile.
#include <array>

#include "managed/mark_rules.h"
#include "managed/sweep.h"
#include "tern/heap/shelf.h"

namespace tern::heap {
namespace {

using MarkSet = std::array<bool, 256>;

constexpr MarkSet kLegal = [] {
  MarkSet set{};
  for (const MarkRule& rule : kMarkRules) set[rule.mark] = true;
  return set;
}();

constexpr MarkSet left_by_sweep(Mark marked) {
  MarkSet set{};
  for (const MarkRule& rule : kMarkRules) set[rule.after_sweep(marked)] = true;
  return set;
}
constexpr MarkSet kLeftByEven = left_by_sweep(kEven);
constexpr MarkSet kLeftByOdd = left_by_sweep(kOdd);

bool has_only(const MarkSet& allowed, const uint8_t* marks, const SpanLayout& layout) {
  for (size_t slot = 0; slot < layout.slots; ++slot) {
    if (!allowed[marks[slot]]) return false;
  }
  // A stale word may point past the last slot, and must find nothing there to mark.
  return base::find_byte<false>(marks, layout.slots, layout.marks_size, kFree) == layout.marks_size;
}

}  // namespace

bool has_legal_marks(const Span& span, SizeClass size_class) {
  return has_only(kLegal, marks_of(span.first_page(), size_class), kSpanLayouts[size_class]);
}

bool is_full(const Span& span, SizeClass size_class) {
  const size_t slots = kSpanLayouts[size_class].slots;
  return base::find_byte<true>(marks_of(span.first_page(), size_class), 0, slots, kFree) == slots;
}

bool is_swept(const Span& span, SizeClass size_class) {
  const Colours now = colours.load();
  const SpanLayout& layout = kSpanLayouts[size_class];
  const uint8_t* const marks = marks_of(span.first_page(), size_class);
  const bool has_old = base::find_byte<true>(marks, 0, layout.slots, now.marked) != layout.slots;
  return span.managed.epoch == now.epoch && !span.zeroed && span.managed.has_old == has_old &&
         has_only(now.marked == kEven ? kLeftByEven : kLeftByOdd, marks, layout);
}

}  // namespace tern::heap
