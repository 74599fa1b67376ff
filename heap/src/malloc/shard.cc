#include "malloc/shard.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "malloc/scavenger.h"
#include "tern/base/fatal.h"

namespace tern::heap {
namespace {

// A shard whose inbox has this much waiting is probably idle, and the sender empties it.
constexpr size_t kMaxInboxPages = (size_t{8} << 20) / kPageSize;
// Slots of another shard are slower to free and may share cache lines with its threads' blocks, so only a surplus is
// worth taking.
constexpr size_t kSurplusBytes = size_t{512} << 10;
// The scavenger hears of this much at once, which is well under its smallest release.
constexpr size_t kTrafficPerReport = (size_t{1} << 20) / kPageSize;

constinit Shard shards[Shard::kMaxShards];
std::atomic<size_t> shard_count{1};

std::span<Shard> shards_in_use() { return {shards, shard_count.load(std::memory_order_relaxed)}; }

// Two addresses, for vector instructions.
using Pair [[gnu::vector_size(16), gnu::aligned(8), gnu::may_alias]] = uintptr_t;

// Takes the lowest free slots of the span. Only the holder of the lock clears bits, so one pass finds enough.
void take_slots(Span& span, const BlockClass& block_class, void** out, void** const end) {
  const size_t size = block_class.size;
  std::byte* first = span.start();
  for (std::atomic<uint64_t>* word = bitmap_of(span, block_class); out != end; ++word, first += kSlotsPerWord * size) {
    const uint64_t found = word->load(std::memory_order_acquire);
    if (found == 0) continue;
    uint64_t left = found;
    if (found == ~uint64_t{0} && end - out >= ptrdiff_t{kSlotsPerWord}) {
      Pair slots = reinterpret_cast<uintptr_t>(first) + Pair{0, size};
#pragma GCC unroll 8
      for (size_t i = 0; i < kSlotsPerWord; i += 2, slots += 2 * size) *reinterpret_cast<Pair*>(out + i) = slots;
      out += kSlotsPerWord;
      left = 0;
    }
    for (; left != 0 && out != end; left &= left - 1) *out++ = first + std::countr_zero(left) * size;
    word->fetch_sub(found - left, std::memory_order_relaxed);
  }
}

// Whether these are all the slots of the word that starts at `first`, in either order.
bool is_whole_word(void* const* blocks, uintptr_t first, size_t size) {
  const auto head = reinterpret_cast<uintptr_t>(blocks[0]);
  const auto tail = reinterpret_cast<uintptr_t>(blocks[kSlotsPerWord - 1]);
  if (std::min(head, tail) != first || std::max(head, tail) != first + (kSlotsPerWord - 1) * size) return false;
  const uintptr_t step = head == first ? size : -size;
  Pair expected{head, head + step};
  Pair wrong{};
#pragma GCC unroll 8
  for (size_t i = 0; i < kSlotsPerWord; i += 2, expected += 2 * step) {
    wrong |= *reinterpret_cast<const Pair*>(blocks + i) ^ expected;
  }
  return (wrong[0] | wrong[1]) == 0;
}

// Sets the bits of the leading blocks that lie in `span`, and returns the first that does not. Blocks that were
// allocated together tend to be freed together, so those of one word share an atomic instruction.
void* const* mark_free(Span& span, const BlockClass& block_class, void* const* block, void* const* const end) {
  const auto start = reinterpret_cast<uintptr_t>(span.start());
  const size_t span_bytes = size_t{block_class.slots} * block_class.size;
  const size_t word_bytes = kSlotsPerWord * block_class.size;
  const auto offset = [&](uintptr_t from) { return reinterpret_cast<uintptr_t>(*block) - from; };
  if (offset(start) >= span_bytes) report_invalid_block(*block);
  do {
    const size_t word = block_class.slot_at(offset(start)) / kSlotsPerWord;
    const uintptr_t first = start + word * word_bytes;
    const size_t bytes = std::min(word_bytes, span_bytes - word * word_bytes);
    uint64_t bits = 0;
    if (end - block >= ptrdiff_t{kSlotsPerWord} && bytes == word_bytes &&
        is_whole_word(block, first, block_class.size)) {
      bits = ~uint64_t{0};
      block += kSlotsPerWord;
    } else {
      do {
        const uint64_t more = bits | uint64_t{1} << block_class.slot_at(offset(first));
        if (more == bits) report_double_free(*block);
        bits = more;
      } while (++block != end && offset(first) < bytes);
    }
    if (const uint64_t twice = bits & bitmap_of(span, block_class)[word].fetch_add(bits, std::memory_order_release)) {
      report_double_free(reinterpret_cast<std::byte*>(first) + size_t{block_class.size} * std::countr_zero(twice));
    }
  } while (block != end && offset(start) < span_bytes);
  return block;
}

}  // namespace

// The shard's lock. The scavenger makes long system calls, so it hears of pages that moved only after the unlock.
// Whether it is held is known only at run time, which Clang's analysis cannot follow.
class Shard::Hold {
 public:
  explicit Hold(Shard& shard) TERN_UNCHECKED_LOCKING : shard_(shard) { shard_.lock_.lock(); }
  Hold(Shard& shard, std::defer_lock_t) : shard_(shard), held_(false) {}
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

  ~Hold() TERN_UNCHECKED_LOCKING {
    if (!held_) return;
    TERN_ASSERT(!shard_.walk_budget_.allows(page_stats().malloc / kPageSize) || shard_.lists_are_valid());
    const bool report = shard_.traffic_pages_ >= kTrafficPerReport;
    if (report) shard_.traffic_pages_ = 0;
    shard_.lock_.unlock();
    if (report) note_malloc_pages_changed();
  }

  bool try_get() TERN_UNCHECKED_LOCKING { return held_ || (held_ = shard_.lock_.try_lock()); }

 private:
  Shard& shard_;
  bool held_ = true;
};

void Shard::Stock::append(Span& span) {
  span.previous = tail;
  span.next = nullptr;
  (tail != nullptr ? tail->next : head) = &span;
  tail = &span;
}

void Shard::Stock::remove(Span& span) {
  (span.previous != nullptr ? span.previous->next : head) = span.next;
  (span.next != nullptr ? span.next->previous : tail) = span.previous;
}

Shard& Shard::first() { return shards[0]; }
uint8_t Shard::index() const { return this - shards; }

Shard& Shard::join() {
  Shard* shard = &*std::ranges::min_element(shards_in_use(), {}, &Shard::threads_);
  if (shard->threads_ > 0 && shard_count < kMaxShards) shard = &shards[shard_count++];
  ++shard->threads_;
  return *shard;
}

// Across a fork.
void Shard::lock_all() TERN_UNCHECKED_LOCKING {
  for (Shard& shard : shards_in_use()) shard.lock_.lock();
}

void Shard::unlock_all() TERN_UNCHECKED_LOCKING {
  for (Shard& shard : shards_in_use()) shard.lock_.unlock();
}

size_t Shard::take_blocks(SizeClass size_class, std::span<void*> out) {
  const Hold hold(*this);
  if (stocks_[size_class].available < out.size()) collect_inbox();
  if (stocks_[size_class].available == 0) {
    const size_t pages = kBlockClasses[size_class].pages;
    Span* span = take_resident(pages, pages);
    if (span == nullptr) {
      if (const size_t count = borrow(size_class, out, kSurplusBytes)) return count;
      span = take_from_page_heap(pages, Source::dense);
      if (span == nullptr) return borrow(size_class, out, 1);
    }
    add_span(*span, size_class);
  }
  return take_from_stock(size_class, out);
}

size_t Shard::take_from_stock(SizeClass size_class, std::span<void*> out) {
  Stock& stock = stocks_[size_class];
  out = out.last(std::min(out.size(), stock.available));
  base::store_release(stock.available, stock.available - out.size());
  for (size_t done = 0; done < out.size();) {
    TERN_ASSERT(owns(stock.head));
    Span& span = *stock.head;
    Slab& slab = slab_of(span);
    const size_t count = std::min<size_t>(slab.available, out.size() - done);
    take_slots(span, kBlockClasses[size_class], out.data() + done, out.data() + done + count);
    done += count;
    slab.available -= count;
    if (slab.available == 0) stock.remove(span);
  }
  return out.size();
}

size_t Shard::borrow(SizeClass size_class, std::span<void*> out, size_t min_surplus_bytes) {
  for (Shard& lender : shards_in_use()) {
    const size_t surplus = base::load_relaxed(lender.stocks_[size_class].available) * kBlockClasses[size_class].size;
    Hold hold(lender, std::defer_lock);
    if (surplus < min_surplus_bytes || !hold.try_get()) continue;
    if (const size_t count = lender.take_from_stock(size_class, out)) return count;
  }
  return 0;
}

void Shard::add_span(Span& span, SizeClass size_class) {
  const BlockClass& block_class = kBlockClasses[size_class];
  Slab& slab = slab_of(span);
  // A spare of the same class is as it should be.
  if (slab.size_class != size_class) {
    slab.size_class = size_class;
    std::atomic<uint64_t>* word = bitmap_of(span, block_class);
    for (ptrdiff_t left = block_class.slots; left > 0; left -= kSlotsPerWord) {
      (word++)->store(~uint64_t{0} >> std::max<ptrdiff_t>(ptrdiff_t{kSlotsPerWord} - left, 0),
                      std::memory_order_relaxed);
    }
    set_page_entries(span.first_page(), span.pages, malloc_page_entry(span, size_class));
  }
  slab.available = block_class.slots;
  Stock& stock = stocks_[size_class];
  stock.append(span);
  base::store_release(stock.available, stock.available + block_class.slots);
}

void Shard::free_blocks(SizeClass size_class, std::span<void* const> blocks) {
  const BlockClass block_class = kBlockClasses[size_class];
  const uint8_t own = index();
  Hold hold(*this, std::defer_lock);
  void* const* const end = blocks.data() + blocks.size();
  for (void* const* block = blocks.data(); block != end;) {
    const PageEntry page = page_entry(arena.offset_of(*block) >> kPageShift);
    // The block was checked on its way into a cache. If its span has gone since, it was free already.
    if (page.flags != kMalloc || page.size_class != size_class) report_double_free(*block);
    Span& span = arena.spans[page.first_page];
    const uint8_t owner = slab_of(span).shard;
    void* const* const next = mark_free(span, block_class, block, end);
    if (owner == own && hold.try_get()) {
      credit(span, next - block);
    } else {
      shards[owner].send(span, next - block);
    }
    block = next;
  }
}

void Shard::credit(Span& span, size_t slots) {
  Slab& slab = slab_of(span);
  if (slab.size_class == kLarge) return retire(span);
  Stock& stock = stocks_[slab.size_class];
  if (slab.available == 0) stock.append(span);
  slab.available += slots;
  base::store_release(stock.available, stock.available + slots);
  TERN_ASSERT(owns(&span));
  if (slab.available == kBlockClasses[slab.size_class].slots) [[unlikely]] {
    stock.remove(span);
    base::store_release(stock.available, stock.available - slab.available);
    retire(span);
  }
}

void Shard::send(Span& span, size_t slots) {
  Slab& slab = slab_of(span);
  if (slab.returned.fetch_add(slots, std::memory_order_acq_rel) != 0) return;
  const size_t backlog = inbox_pages_.fetch_add(span.pages, std::memory_order_relaxed) + span.pages;
  slab.next_returned = inbox_.load(std::memory_order_relaxed);
  while (!inbox_.compare_exchange_weak(slab.next_returned, &span, std::memory_order_release)) {
  }
  if (Hold hold(*this, std::defer_lock); backlog >= kMaxInboxPages && hold.try_get()) collect_inbox();
}

void Shard::collect_inbox() {
  if (inbox_.load(std::memory_order_relaxed) == nullptr) return;
  size_t pages = 0;
  for (Span* next = inbox_.exchange(nullptr, std::memory_order_acquire); next != nullptr;) {
    Span& span = *next;
    next = slab_of(span).next_returned;
    pages += span.pages;
    credit(span, slab_of(span).returned.exchange(0, std::memory_order_acq_rel));
  }
  inbox_pages_.fetch_sub(pages, std::memory_order_relaxed);
}

Span* Shard::take_large(size_t pages, size_t alignment, Source source) {
  const size_t padded = pages + (alignment - 1) / kPageSize;
  Span* span;
  {
    const Hold hold(*this);
    span = take_resident(padded, kMaxSparePages);
    if (span == nullptr) span = take_from_page_heap(padded, source);
  }
  if (span == nullptr) return nullptr;
  // Only the pages up to the block's first have entries, so that the cost does not grow with the size.
  Slab& slab = slab_of(*span);
  if (slab.size_class != kLarge || slab.skipped_pages != 0) set_page_entries(span->first_page(), span->pages, {});
  slab.size_class = kLarge;
  slab.skipped_pages = (base::align_up(span->start(), alignment) - span->start()) >> kPageShift;
  slab.allocated = true;
  set_page_entries(span->first_page(), slab.skipped_pages + 1, malloc_page_entry(*span, kLarge));
  if (padded != pages) resize_span(span, slab.skipped_pages + pages);
  return span;
}

void Shard::free_large(Span& span) {
  const Slab& slab = slab_of(span);
  if (Hold hold(*this, std::defer_lock); slab.shard == index() && hold.try_get()) return retire(span);
  shards[slab.shard].send(span, 1);
}

Span* Shard::take_spare(size_t min_pages, size_t max_pages) {
  if (min_pages > spare_pages_) return nullptr;
  Span*& head = spares_[spare_list_of(min_pages)];
  Span* span = head;
  if (span == nullptr || span->pages < min_pages || span->pages > max_pages) return nullptr;
  head = span->next;
  base::store_release(spare_pages_, spare_pages_ - span->pages);
  return span;
}

// Whatever lies unused in any shard is put to use before the process grows.
Span* Shard::take_resident(size_t min_pages, size_t max_pages) {
  if (Span* span = take_spare(min_pages, max_pages)) return span;
  collect_inbox();
  if (Span* span = take_spare(min_pages, max_pages)) return span;
  if (Span* span = take_from_page_heap(min_pages, Source::resident)) return span;
  if (Span* span = tidy() ? take_from_page_heap(min_pages, Source::resident) : nullptr) return span;
  return tidy_all() ? take_from_page_heap(min_pages, Source::resident) : nullptr;
}

Span* Shard::take_from_page_heap(size_t pages, Source source) {
  Span* span = allocate_span(pages, Use::malloc, source);
  if (span == nullptr) return nullptr;
  new (span->slab) Slab{.shard = index()};
  traffic_pages_ += pages;
  return span;
}

void Shard::retire(Span& span) {
  TERN_ASSERT(owns(&span));
  const size_t room = std::max(kMaxSparePages / shards_in_use().size(), kMinSparePages);
  if (spare_pages_ + span.pages > room || span.is_moved) return give_to_page_heap(span);
  span.zeroed = false;
  span.next = std::exchange(spares_[spare_list_of(span.pages)], &span);
  base::store_release(spare_pages_, spare_pages_ + span.pages);
}

void Shard::give_to_page_heap(Span& span) {
  traffic_pages_ += span.pages;
  free_span(&span);
}

bool Shard::tidy() {
  const size_t before = traffic_pages_;
  collect_inbox();
  if (spare_pages_ != 0) {
    for (Span*& head : spares_) {
      while (head != nullptr) give_to_page_heap(*std::exchange(head, head->next));
    }
    base::store_release(spare_pages_, size_t{0});
  }
  return traffic_pages_ != before;
}

bool Shard::try_tidy() {
  if (base::load_relaxed(spare_pages_) == 0 && inbox_.load(std::memory_order_relaxed) == nullptr) return false;
  Hold hold(*this, std::defer_lock);
  return hold.try_get() && tidy();
}

bool Shard::tidy_all() {
  bool any = false;
  for (Shard& shard : shards_in_use()) any |= shard.try_tidy();
  return any;
}

}  // namespace tern::heap
