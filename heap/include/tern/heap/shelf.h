// The spans that all kinds of one size class and one set of page flags share, and sweeping them.
//
// When marking ends, the epoch advances and every span is out of date. A span is swept before anything is allocated
// from it again, by a thread that wants room or by the collector, and all are swept before the next cycle marks.
//
// The fullest spans are used first. So when a size falls out of use, the spans that it can spare get no new objects,
// and go back to the page heap as their old ones die.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tern/base/lock.h"
#include "tern/heap/span.h"

namespace tern::heap {

// The collector's state as allocation sees it. One word, so that it is always seen whole.
struct alignas(8) Colours {
  uint32_t epoch = 0;
  Mark marked = kEven;
  bool black = false;        // New objects are fresh.
  bool after_minor = false;  // The cycle that began this epoch unmarked nothing.
  bool padding = false;
};
extern constinit std::atomic<Colours> colours;

enum class Swept : uint8_t { empty, has_room, full, all_marked };

class alignas(base::kCacheLine) Shelf {
 public:
  // Spans with room are sorted into this many degrees of fullness.
  static constexpr size_t kGrades = 8;

  // Makes one if there is none. One caller at a time.
  static Shelf& of(SizeClass size_class, uint8_t flags);

  // A swept span that likely has a free slot, and can hold objects of `lane`. The caller owns it until it puts it
  // back. Null if memory has run out.
  Span* take_span(LaneId lane);
  // A new span of free slots. Sweeps other shelves first if the heap would otherwise grow. Null if memory has run out.
  Span* new_span(size_t pages);
  // Makes the slots of an empty span known to the collector.
  void publish(Span& span, LaneId lane) const;

  // These two may be called in a signal handler.
  void put_span(Span& span, bool has_room);
  // Frees slots that were never used, whoever has their span by now. False if it is being swept: they are then garbage.
  bool take_back(Span& span, base::BumpRange run);

  // Sweeps one span. False if none is left.
  bool sweep_one();

  // Whether `span`, which may be any word, is one that this shelf has published.
  bool owns(const Span* span) const;
  // Whether each list is whole, and holds only spans that belong on it. Takes the lock, and walks them all.
  bool is_valid();

 private:
  struct List {
    Span* head = nullptr;
    Span* tail = nullptr;

    void push(Span& span);
    Span* pop();
    void absorb(List& other);
  };

  Span* take_used_span(LaneId lane);
  Span* take_fullest() TERN_REQUIRES(lock_);
  void catch_up() TERN_REQUIRES(lock_);
  Span* take_unswept() TERN_REQUIRES(lock_);
  List& list_for(const Span& span, Swept state) TERN_REQUIRES(lock_);
  void file(Span& span, Swept state);
  bool lists_are_valid() const TERN_REQUIRES(lock_);

  base::Lock lock_;  // Never held across a call into the page heap, because handshakes take it.
  uint32_t epoch_ TERN_GUARDED_BY(lock_) = 0;
  List unswept_ TERN_GUARDED_BY(lock_);
  List with_room_[kGrades] TERN_GUARDED_BY(lock_);  // By fullness.
  List full_ TERN_GUARDED_BY(lock_);
  List old_ TERN_GUARDED_BY(lock_);  // Full of marked objects, so a minor cycle need not sweep them.
  SizeClass size_class_ = kLarge;
  uint8_t flags_ = 0;
};

// Returns once every span that no thread's cache holds is swept. For the collector's thread.
void finish_sweeping();

// Since the start.
int64_t objects_swept_away();

}  // namespace tern::heap
