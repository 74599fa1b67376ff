// The spans of each kind of managed object, and sweeping them.
//
// When marking ends, the epoch advances and every span is out of date. A span is swept before anything is allocated
// from it again, by a thread that wants room or by the collector, and all are swept before the next cycle marks.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tern/base/lock.h"
#include "tern/heap/internal/kind.h"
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

class alignas(base::kCacheLine) Lane {
 public:
  static constexpr size_t kMaxLanes = 8192;  // A thread's table has an entry for each, resident where used.

  // Gives `kind` a lane if it has none.
  static Lane& of(Kind& kind);
  static Lane& at(LaneId id);
  static size_t count();
  // Whether any lane gives its pages one of these PageFlags.
  static bool any_has(int flags);

  const Kind& kind() const { return kind_; }
  LaneId id() const;
  std::string_view type_name() const;

  // Where the object of a slot of this lane begins. Only an alignment above a page's moves it.
  std::byte* object_in(std::byte* slot) const { return base::align_up(slot, kind_.alignment); }
  // For a kind with a destructor.
  Life& life_of(std::byte* slot) const { return reinterpret_cast<Life&>(object_in(slot)[kind_.life_offset]); }

  // A swept span that likely has a free slot. The caller owns it until it puts it back. Null if memory has run out.
  Span* take_span();
  // A new span of free slots. Sweeps other lanes first if the heap would otherwise grow. Null if memory has run out.
  Span* new_span(size_t pages);
  // Makes a new span's slots known to the collector.
  void publish(Span& span) const;
  // May be called in a signal handler.
  void put_span(Span& span, bool has_room);

  // Sweeps one span. False if none is left.
  bool sweep_one();

  // Whether `span`, which may be any word, is one that this lane has published.
  bool owns(const Span* span) const;
  // Whether each list is whole, and holds only spans that belong on it. Takes the lock, and walks them all.
  bool is_valid();

  // Unmanaged bytes that a destructor of this kind has lately freed, on average.
  std::atomic<size_t> owned_bytes{0};

 private:
  struct List {
    Span* head = nullptr;
    Span* tail = nullptr;

    void push(Span& span);
    Span* pop();
    void absorb(List& other);
  };

  void catch_up() TERN_REQUIRES(lock_);
  Span* take_unswept() TERN_REQUIRES(lock_);
  void file(Span& span, List& list);
  bool lists_are_valid() const TERN_REQUIRES(lock_);

  Kind kind_;
  base::Lock lock_;  // Never held across a call into the page heap, because handshakes take it.
  uint32_t epoch_ TERN_GUARDED_BY(lock_) = 0;
  List unswept_ TERN_GUARDED_BY(lock_);
  // These need the lock too, but are named before file() takes it.
  List with_room_;
  List full_;
  List old_;  // Full of marked objects, so a minor cycle need not sweep them.
};

// Returns once every span that no thread's cache holds is swept. For the collector's thread.
void finish_sweeping();

// Since the start.
int64_t objects_swept_away();

}  // namespace tern::heap
