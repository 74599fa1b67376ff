// Hands out spans to the managed heap and to malloc, merges those that come back, and returns idle pages to the OS.
// Any thread may call these, holding no lock that a handshake takes. None of them calls malloc or starts a thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/internal/os.h"
#include "tern/heap/span.h"

namespace tern::heap {

enum class Source : uint8_t {
  resident,  // Only pages that need no fault.
  dense,     // Any, for a span that will be filled: fresh pages come a huge page at a time once the heap is large.
  sparse,    // Any, for a block that may be touched here and there: never huge pages.
  fresh,     // Only pages that are not resident, for a span of which most is never touched.
};

// Null if there is no room. The span's page entries and cards are clear.
Span* allocate_span(size_t pages, Use use, Source source);

// Also clears the span's page entries and cards.
void free_span(Span* span);

// Gives back whole pages of a span that stays in use, and whose contents there are of no more interest. They count as
// resident until it is freed.
void discard_pages_of(Span& span, std::span<std::byte> pages);

// Grows the span into the free pages behind it, or gives back its tail. The new pages' entries are clear.
bool resize_span(Span* span, size_t pages);

// The first offset from `offset` on at which the arena may have a span, or else at least arena.size. Takes no lock, so
// it may miss a span that is handed out meanwhile.
size_t skip_free_pages(size_t offset);

// Calls `visit(page)` for each page of the spans that there were before the call, and for some free ones.
template <typename Visit>
void for_each_page_in_use(Visit visit) {
  constexpr size_t kStep = size_t{1} << 20;
  for (size_t offset = 0, end = arena.size; (offset = skip_free_pages(offset)) < end; offset += kStep) {
    for (size_t page = offset >> kPageShift; page < (offset + kStep) >> kPageShift; ++page) visit(page);
  }
}

// The body of a thread that faults in huge pages ahead of a growing heap. Once it runs, no allocation waits for one.
[[noreturn]] void fault_pages_ahead();
// Returns once that thread will add no free page until the heap grows again.
void halt_pager();
// Whether the heap is large enough for one.
bool takes_huge_pages();

// Gives about `bytes` of free pages back to the OS, and returns how much it gave.
size_t release_free_pages(size_t bytes);

// Gives back up to `max_bytes` of the pages that have stayed free for a few seconds. Returns when to call again,
// which is kForever once no free page is resident.
base::Nanos release_idle_pages(size_t max_bytes);

// Fresh pages that would take the heap's resident size past `bytes` are paid for by releasing free ones.
void set_resident_ceiling(size_t bytes);
// Releases the free pages that a ceiling which has since come down leaves no room for.
void release_past_ceiling();
// Whether that many more pages in use would pass it even so. Takes no lock.
bool passes_ceiling(size_t pages);

struct PageStats {
  size_t managed = 0;
  size_t malloc = 0;
  size_t free_resident = 0;
  size_t released = 0;

  size_t resident() const { return managed + malloc + free_resident; }
};
// Takes no lock.
PageStats page_stats();

// Whether the free runs are whole, and every page is counted once. Walks the whole arena.
bool page_heap_is_valid();

// For pthread_atfork: the child of a threaded process must find the page heap whole.
void lock_page_heap();
void unlock_page_heap();

}  // namespace tern::heap
