// What holds of a set of free runs between any two calls.
#include "pages/free_runs.h"
#include "pages/span_invariants.h"

namespace tern::heap {
namespace {

bool has_clear_entries(const Span& run) {
  for (size_t page = run.first_page(); page < run.first_page() + run.pages; ++page) {
    if (std::bit_cast<uint64_t>(page_entry(page)) != 0) return false;
  }
  return true;
}

size_t count_tags(uint8_t set) {
  size_t tags = 0;
  for (size_t page = 0, end = arena_pages(); page < end; ++page) tags += run_tags[page].set == set ? 1 : 0;
  return tags;
}

}  // namespace

bool FreeRuns::is_valid_run(const Span* run) const {
  if (!is_span(run)) return false;
  const size_t first = run->first_page();
  const size_t end = first + run->pages;
  const bool tagged = run_at(first) == run->pages && run_at(end - 1) == run->pages;
  const bool merged = run_at(first - 1) == 0 && run_at(end) == 0;
  const bool follows = run->previous == nullptr ? bins_[bin_of(run->pages)] == run
                                                : is_span(run->previous) && run->previous->next == run;
  const bool precedes = run->next == nullptr || (is_span(run->next) && run->next->previous == run);
  return tagged && merged && follows && precedes;
}

bool FreeRuns::is_valid() const {
  size_t pages = 0;
  size_t tags = 0;
  for (size_t bin = 0; bin < kBins; ++bin) {
    if (((filled_[bin / 64] >> (bin % 64) & 1) != 0) != (bins_[bin] != nullptr)) return false;
    for (const Span* run = bins_[bin]; run != nullptr; run = run->next) {
      if (!is_valid_run(run) || bin_of(run->pages) != bin || !has_clear_entries(*run)) return false;
      pages += run->pages;
      if (pages > pages_) return false;  // Which also ends a walk in a circle.
      tags += run->pages == 1 ? 1 : 2;
    }
  }
  // A tag anywhere else would merge pages that are in use into a run.
  return pages == pages_ && tags == count_tags(id_);
}

}  // namespace tern::heap
