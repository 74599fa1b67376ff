// The parts of the containers that do not depend on an element type.
#include <algorithm>
#include <stdexcept>
#include <string>

#include "mark/misuse.h"
#include "tern/gc/internal/bounds.h"
#include "tern/gc/internal/elements.h"
#include "tern/gc/internal/table.h"
#include "tern/gc/make.h"
#include "tern/gc/string.h"
#include "tern/heap/page_heap.h"

namespace tern {
namespace gc {

void throw_length_error(const char* container) {
  throw std::length_error(std::string("tern::") + container + ": the size asked for is above max_size()");
}

void throw_out_of_range(const char* function, size_t index, size_t size) {
  throw std::out_of_range(std::string(function) + ": " + std::to_string(index) + " is out of range for a size of " +
                          std::to_string(size));
}

void throw_missing_key() { throw std::out_of_range("Map::at: the key is not in the map"); }

// Indexes are shown with a sign, since a huge one is nearly always a negative one.
void report_bad_index(const char* function, size_t index, size_t size) {
  report_misuse({}, "%s: index %td is out of range for a size of %zu", function, static_cast<ptrdiff_t>(index), size);
}

void report_backward_range(const char* function, size_t first, size_t last) {
  report_misuse({}, "%s: the range from index %zu to %zu runs backwards", function, first, last);
}

void report_empty(const char* function) { report_misuse({}, "%s() of an empty container", function); }

void report_bad_map_iterator(const char* how) { report_misuse({}, "a Map's iterator was used %s", how); }

Ptr<int8_t> allocate_control(size_t capacity) {
  const size_t end = std::max(capacity, kGroupSize);
  Ptr<int8_t> control = allocate_array<int8_t>(end + kGroupSize);
  control.get()[end] = kEndOfTable;
  return control;
}

void abandon_pages(void* array, size_t done, size_t step) noexcept {
  // Any pages that go must be faulted in again, so a smaller array is left for the next cycle to reuse.
  constexpr size_t kLeastShareOfHeap = 16;
  const heap::Slot slot = heap::find_slot(array);
  if (slot.size() < heap::page_stats().managed / kLeastShareOfHeap) return;
  auto* const start = static_cast<std::byte*>(array);
  heap::discard_pages_of(
      heap::arena.spans[slot.page.first_page],
      {base::align_down(start + done - step, heap::kPageSize), base::align_down(start + done, heap::kPageSize)});
}

}  // namespace gc

String::String(std::string_view text) : String(build(text.size(), [&](char* out) { text.copy(out, text.size()); })) {}

String::String(size_t count, char character)
    : String(build(count, [&](char* out) { std::fill_n(out, count, character); })) {}

String String::concat(std::initializer_list<std::string_view> parts) {
  size_t size = 0;
  for (const std::string_view part : parts) {
    if (part.size() > max_size() - size) gc::throw_length_error("String");
    size += part.size();
  }
  return build(size, [&](char* out) {
    for (const std::string_view part : parts) out = std::copy(part.begin(), part.end(), out);
  });
}

}  // namespace tern
