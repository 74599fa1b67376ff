// This runs in a copy of the process whose other threads are gone and may have held any lock. So it calls no malloc.
//
// It looks for pointers in all private memory, not only where the collector does. What the collector would not follow
// is a borrowed edge. Those retain nothing, but they prove that a malloc block is not lost, or that a goroutine may
// wake.
#include "snapshot/walk.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>

#include "arena_tables.h"
#include "malloc_link.h"
#include "snapshot/classes.h"
#include "snapshot/ownership.h"
#include "tern/base/mappings.h"
#include "tern/base/process_copy.h"
#include "tern/base/stack_walk.h"
#include "tern/gc/internal/root_query.h"
#include "tern/heap/block_index.h"
#include "tern/heap/lane.h"
#include "tern/heap/sampling.h"
#include "tern/sched/internal/stopped_goroutines.h"

namespace tern::agent::snapshot {
namespace {

using proto::snapshot::Edge;
using proto::snapshot::Root;

using Bytes = std::span<const std::byte>;
using Block = heap::BlockIndex::Block;

constexpr size_t kWord = sizeof(uintptr_t);
// A window is worth noting if it could be a small part of an array this large.
constexpr size_t kMinWindowedBytes = size_t{64} << 10;
constexpr size_t kMaxWindowShare = 16;
// An owner points at a malloc block's start, or just past a header. A large block covers the addresses of many that
// were freed, so a word that points further in is more likely left over.
constexpr size_t kLargestHeader = 256;
constexpr size_t kLargestUnattachedStack = size_t{8} << 20;

// Grows without malloc. What it outgrows is left, since the process is about to end.
template <typename T>
class List {
 public:
  void push_back(const T& item) {
    if (size_ == room_.size()) {
      const size_t capacity = std::max<size_t>(2 * size_, 256);
      T* const larger = static_cast<T*>(base::map_zeroed(capacity * sizeof(T)));
      std::ranges::copy(room_, larger);
      room_ = {larger, capacity};
    }
    room_[size_++] = item;
  }
  void clear() { size_ = 0; }
  std::span<T> items() const { return room_.first(size_); }

 private:
  std::span<T> room_;
  size_t size_ = 0;
};

// Lets a lambda serve where a function and its argument are wanted.
template <typename F, typename... Args>
void call(Args... args, void* function) {
  (*static_cast<F*>(function))(args...);
}

struct PipeSink {
  template <typename Head>
  static std::string_view bytes_of(const Head& head) {
    return {reinterpret_cast<const char*>(&head), sizeof head};
  }

  void operator()(proto::snapshot::ChunkKind kind, std::string_view bytes, std::string_view more = {}) const {
    const ChunkHead head{kind, static_cast<uint32_t>(bytes.size() + more.size())};
    for (std::string_view rest : {bytes_of(head), bytes, more}) {
      while (!rest.empty()) {
        const ssize_t count = write(pipe, rest.data(), rest.size());
        if (count < 0 && errno != EINTR) base::exit_copy(1);
        rest.remove_prefix(std::max<ssize_t>(count, 0));
      }
    }
  }

  int pipe;
};

struct StoppedThread {
  const base::Thread* thread;
  const base::Snapshot* snapshot;
};
constinit List<StoppedThread> threads;

// Memory that is not simply unmanaged.
struct Region {
  enum class Use : uint8_t { unmanaged, globals, tables, stacks, elsewhere };

  const std::byte* start;
  const std::byte* end;
  Use use;
};

// The frames of a goroutine that only a peer can wake.
struct Sleeper {
  const std::byte* start;
  const std::byte* end;
  uint64_t node;
};

// The frames that lead out from one, as far as each lies above the last and below `high`.
class Unwound {
 public:
  Unwound(const base::Frame& first, const std::byte* high) {
    auto add = [&](const base::Frame& frame) {
      const auto bottom = reinterpret_cast<uintptr_t>(frame.sp);
      if (frame.sp >= high || (count_ != 0 && bottom <= bottoms_[count_ - 1])) return false;
      frames_[count_] = frame.pc - (frame.is_exact ? 0 : 1);
      bottoms_[count_] = bottom;
      return ++count_ < frames_.size();
    };
    const auto visit = [](const base::Frame& frame, void* function) {
      return (*static_cast<decltype(add)*>(function))(frame);
    };
    if (first.pc != 0) base::walk_stack(first, visit, &add);
  }

  std::span<const uintptr_t> frames() const { return std::span(frames_).first(count_); }
  std::span<const uintptr_t> bottoms() const { return std::span(bottoms_).first(count_); }

 private:
  std::array<uintptr_t, proto::snapshot::kMaxFrames> frames_{};
  std::array<uintptr_t, proto::snapshot::kMaxFrames> bottoms_{};
  size_t count_ = 0;
};

// Counts words from 1 at `sp`. Registers are at zero.
struct StackPlaces {
  uint64_t operator()(const std::byte* slot) const { return slot < sp ? 0 : (slot - sp) / kWord + 1; }

  const std::byte* sp;
};

// Which words keep a managed object alive.
enum class Holds : uint8_t { all, root_words, none };

// A full std::vector's end is the start of the next block.
bool is_end_of_vector(std::span<const uintptr_t> words, size_t i, const Block& target) {
  const uintptr_t word = words[i];
  if (word != reinterpret_cast<uintptr_t>(target.start)) return false;
  return (i >= 2 && words[i - 2] + target.size == word && words[i - 1] - words[i - 2] <= target.size) ||
         (i >= 1 && i + 1 < words.size() && words[i - 1] + target.size == word && words[i + 1] == word);
}

uint8_t window_of(std::span<const uintptr_t> words, size_t i, const Block& target) {
  if (target.size < kMinWindowedBytes || i + 1 == words.size() || words[i + 1] - 1 >= target.size / kMaxWindowShare)
    return 0;
  const bool interior = words[i] - reinterpret_cast<uintptr_t>(target.start) > base::kCacheLine;
  return static_cast<uint8_t>(std::bit_width(words[i + 1]) | (interior ? Edge::kInterior : 0));
}

std::span<const uintptr_t> words_of(Bytes memory) {
  const auto start = base::align_up(reinterpret_cast<uintptr_t>(memory.data()), kWord);
  const auto end = reinterpret_cast<uintptr_t>(memory.data() + memory.size());
  return {reinterpret_cast<const uintptr_t*>(start), start < end ? (end - start) / kWord : 0};
}

class Walk {
 public:
  explicit Walk(const WalkOrder& order)
      : order_(order), out_({order.pipe}), blocks_(order.malloc), classes_(order.files, heap::Lane::count()) {}

  bool run() {
    list_regions();
    list_sleepers();
    write_objects();
    write_sites();
    write_goroutines();
    write_threads();
    write_unattached_threads();
    list_regions();  // Again, to tell this walk's own lists from the program's memory.
    const bool whole = write_memory(Root::globals, Region::Use::globals) &&
                       write_memory(Root::runtime, Region::Use::tables) &&
                       write_memory(Root::unmanaged, Region::Use::unmanaged);
    out_.finish();
    return whole;
  }

 private:
  void add_region(const void* start, size_t size, Region::Use use) {
    const auto* const first = static_cast<const std::byte*>(start);
    if (size != 0) regions_.push_back({first, first + size, use});
  }

  void list_regions() {
    using enum Region::Use;
    using heap::arena;
    regions_.clear();
    add_region(arena.at(0), arena.size, elsewhere);
    for (const Bytes table : arena_tables(arena, arena.size)) add_region(table.data(), table.size(), elsewhere);
    for (const Bytes segment : order_.globals) add_region(segment.data(), segment.size(), globals);
    // The collector leaves pointers to everything on its threads' stacks.
    for (const base::RuntimeStack& stack : base::runtime_stacks()) {
      if (stack.high != nullptr) add_region(stack.high - stack.size, stack.size, elsewhere);
    }
    for (const auto& [thread, snapshot] : threads.items()) {
      const base::StackBounds stack = thread->native_stack();
      if (stack.contains(snapshot->low)) add_region(stack.low, stack.high - stack.low, elsewhere);
    }
    for (const Bytes frames : unattached_.items()) add_region(frames.data(), frames.size(), elsewhere);
    const std::span mappings(
        static_cast<base::OwnMapping*>(base::map_zeroed(base::kMaxOwnMappings * sizeof(base::OwnMapping))),
        base::kMaxOwnMappings);
    for (const base::OwnMapping& mapping :
         mappings.first(std::min(base::list_own_mappings(mappings), mappings.size()))) {
      add_region(reinterpret_cast<const void*>(mapping.start), mapping.size, mapping.holds_stacks ? stacks : tables);
    }
    std::ranges::sort(regions_.items(), {}, &Region::start);
  }

  // What it waits on must lie where this walk finds every pointer.
  bool needs_peer(const sched::StoppedGoroutine& goroutine) const {
    const auto* const object = static_cast<const std::byte*>(goroutine.info.wait_object);
    if (!goroutine.needs_peer || object == nullptr || heap::arena.contains(object)) return goroutine.needs_peer;
    const std::span regions = regions_.items();
    const auto after = std::ranges::upper_bound(regions, object, {}, &Region::start);
    return after != regions.begin() && object < after[-1].end && after[-1].use == Region::Use::stacks;
  }

  void list_sleepers() {
    uint64_t node = blocks_.size();
    auto add = [&](const sched::StoppedGoroutine& goroutine) {
      if (needs_peer(goroutine)) sleepers_.push_back({goroutine.parked_at, goroutine.stack.high, node});
      ++node;
    };
    sched::for_each_stopped_goroutine(false, call<decltype(add), const sched::StoppedGoroutine&>, &add);
    const std::span sleepers = sleepers_.items();
    std::ranges::sort(sleepers, {}, &Sleeper::start);
    if (!sleepers.empty()) sleepers_range_ = {sleepers.front().start, sleepers.back().end};
  }

  // `place_of(address)` gives an edge's place.
  template <typename PlaceOf>
  void scan(Bytes memory, Holds holds, PlaceOf place_of) {
    const std::span words = words_of(memory);
    for (size_t i = 0; i < words.size(); ++i) {
      const auto* const value = reinterpret_cast<const std::byte*>(words[i]);
      const auto* const slot = reinterpret_cast<const std::byte*>(&words[i]);
      if (heap::arena.contains(value)) {
        const Block target = blocks_.find(value);
        if (target.start == nullptr) continue;
        Edge edge{.place = place_of(slot), .target = blocks_.number_of(target), .borrowed = holds == Holds::none};
        if (target.flags == heap::kMalloc) {
          edge.window = in_tables_ ? 0 : ownership(blocks_, words, i, target);
          const bool is_end = edge.window == 0 && is_end_of_vector(words, i, target);
          edge.borrowed = edge.window == 0 && (edge.borrowed || doubts_malloc_ || is_end ||
                                               static_cast<size_t>(value - target.start) > kLargestHeader);
          if (is_end) edge.window = Edge::kEndOfVector;
        } else {
          edge.borrowed = edge.borrowed || (holds == Holds::root_words && !gc::is_root_word(slot));
          if (!edge.borrowed) edge.window = window_of(words, i, target);
        }
        if (!edge.borrowed || !in_tables_) write(edge);
      } else if (words[i] - reinterpret_cast<uintptr_t>(sleepers_range_.data()) < sleepers_range_.size() &&
                 !in_tables_) {
        const Sleeper& sleeper = std::ranges::upper_bound(sleepers_.items(), value, {}, &Sleeper::start)[-1];
        if (value < sleeper.end) write({.place = place_of(slot), .target = sleeper.node, .borrowed = true});
      }
    }
  }

  // For memory that may be sparse, or may fault.
  template <typename PlaceOf>
  void scan_written(Bytes memory, Holds holds, PlaceOf place_of) {
    auto scan_part = [&](Bytes part) { scan(part, holds, place_of); };
    written_.for_each(memory, call<decltype(scan_part), Bytes>, &scan_part);
  }

  void write(const Edge& edge) {
    if (edge.target != node_) out_.edge(edge);
  }

  static uint64_t nowhere(const std::byte* /*slot*/) { return 0; }

  uint32_t type_of(const Block& block) {
    // A larger block may start with a guard page.
    if (block.flags != heap::kMalloc || block.size > heap::kMaxSmallSize) return static_cast<uint16_t>(block.lane);
    const uintptr_t vtable = *reinterpret_cast<const uintptr_t*>(block.start);
    const Classes::Found found = classes_.find(vtable);
    if (!found.name.empty())
      PipeSink{order_.pipe}(ClassHead::kKind, PipeSink::bytes_of(ClassHead{found.type, vtable}), found.name);
    return found.type;
  }

  void write_objects() {
    blocks_.consume([&](const Block& block) {
      out_.object(type_of(block), block.size);
      if (block.site != nullptr) sampled_.push_back({node_, block.site, block.weight});
      Holds holds = (block.flags & heap::kScanned) != 0 ? Holds::all : Holds::none;
      if (block.flags == heap::kMalloc) holds = Holds::root_words;
      const auto place_of = [&](const std::byte* slot) { return static_cast<uint64_t>(slot - block.start) / kWord; };
      // A destructor leaves pointers to what it has freed.
      if ((block.flags & heap::kDestructors) == 0 ||
          heap::Lane::at(block.lane).life_of(block.start) != heap::kDestroyed) {
        const Bytes memory(block.start, block.size);
        block.size > proto::snapshot::kMaxChunkBytes ? scan_written(memory, holds, place_of)
                                                     : scan(memory, holds, place_of);
      }
      ++node_;
    });
  }

  void write_sites() {
    auto add = [&](const std::byte* object, const base::StackRecord& site, double weight) {
      if (const Block block = blocks_.find(object); block.lane != heap::LaneId::none)
        sampled_.push_back({blocks_.number_of(block), &site, weight});
    };
    heap::for_each_sampled_object(call<decltype(add), const std::byte*, const base::StackRecord&, double>, &add);
    for (const auto& [node, site, weight] : sampled_.items()) out_.site(node, site->frames(), weight);
  }

  static const StoppedThread* thread_on(base::StackBounds stack) {
    const std::span all = threads.items();
    const auto found =
        std::ranges::find_if(all, [&](const StoppedThread& one) { return stack.contains(one.snapshot->low); });
    return found != all.end() ? &*found : nullptr;
  }

  // Inside blocking() a thread runs on, below the stack pointer that it has published.
  void scan_innermost(const StoppedThread& stopped, base::StackBounds stack) {
    scan(std::as_bytes(std::span(stopped.snapshot->registers.registers)), Holds::all, nowhere);
    scan(stopped.snapshot->signal_frame, Holds::all, nowhere);
    if (stopped.thread->has_unpublished_frames())
      scan_written({stack.low, stopped.snapshot->low}, Holds::none, nowhere);
  }

  void write_layout(std::span<const uintptr_t> frames, std::span<const uintptr_t> bottoms, StackPlaces place_of) {
    std::array<uint64_t, proto::snapshot::kMaxFrames> places;
    bottoms = bottoms.first(std::min(bottoms.size(), places.size()));
    std::ranges::transform(bottoms, places.begin(),
                           [&](uintptr_t bottom) { return place_of(reinterpret_cast<const std::byte*>(bottom)); });
    if (!bottoms.empty()) out_.layout(frames, std::span(places).first(bottoms.size()));
  }

  void write_layout(const base::Frame& innermost, base::StackBounds stack, StackPlaces place_of) {
    if (!stack.contains(innermost.sp)) return;
    const Unwound unwound(innermost, stack.high);
    write_layout(unwound.frames(), unwound.bottoms(), place_of);
  }

  void write_goroutine(const sched::StoppedGoroutine& goroutine) {
    const sched::GoroutineInfo& info = goroutine.info;
    const StoppedThread* const thread = goroutine.parked_at == nullptr ? thread_on(goroutine.stack) : nullptr;
    const std::byte* const sp = thread != nullptr ? thread->snapshot->low : goroutine.parked_at;
    const Bytes frames(sp != nullptr ? sp : goroutine.stack.low, goroutine.stack.high);
    out_.goroutine({.id = info.id,
                    .spawn_site = info.spawn_site,
                    .waited_ns = static_cast<uint64_t>(std::max<int64_t>(info.waited, 0)),
                    .stack_bytes = frames.size(),
                    .is_runtime = info.is_runtime,
                    .needs_peer = needs_peer(goroutine),
                    .status = info.status(),
                    .name = info.name,
                    .frames = info.frames});
    const StackPlaces place_of{frames.data()};
    if (!info.frames.empty()) {
      write_layout({}, goroutine.bottoms, place_of);
    } else if (thread != nullptr) {
      write_layout(thread->snapshot->frame, goroutine.stack, place_of);
    }
    scan(std::as_bytes(std::span(&goroutine.group, 1)), Holds::none, nowhere);
    scan(goroutine.closure, Holds::none, nowhere);
    if (thread != nullptr) scan_innermost(*thread, goroutine.stack);
    sp != nullptr ? scan(frames, Holds::all, place_of) : scan_written(frames, Holds::all, place_of);
    ++node_;
  }

  void write_goroutines() {
    auto write_one = [&](const sched::StoppedGoroutine& goroutine) { write_goroutine(goroutine); };
    sched::for_each_stopped_goroutine(true, call<decltype(write_one), const sched::StoppedGoroutine&>, &write_one);
  }

  void write_threads() {
    for (const StoppedThread& stopped : threads.items()) {
      const base::StackBounds stack = stopped.thread->native_stack();
      if (!stack.contains(stopped.snapshot->low)) continue;
      const StackPlaces place_of{stopped.snapshot->low};
      out_.root(Root::thread);
      write_layout(stopped.snapshot->frame, stack, place_of);
      scan_innermost(stopped, stack);
      scan({stopped.snapshot->low, stack.high}, Holds::all, place_of);
    }
  }

  // The kernel tells where a waiting thread is, which is enough to name the frames of one that has never used Tern.
  // What cannot be unwound stays unmanaged memory.
  void write_unattached_threads() {
    for (const base::Frame& innermost : order_.waiting) {
      const auto is_known = [&](const Region& region) {
        return innermost.sp >= region.start && innermost.sp < region.end;
      };
      if (std::ranges::any_of(regions_.items(), is_known)) continue;
      const Unwound unwound(innermost, innermost.sp + kLargestUnattachedStack);
      if (unwound.frames().size() < 2) continue;
      const Bytes frames(innermost.sp, reinterpret_cast<const std::byte*>(unwound.bottoms().back()));
      out_.root(Root::thread);
      write_layout(unwound.frames(), unwound.bottoms(), {innermost.sp});
      scan_written(frames, Holds::root_words, StackPlaces{innermost.sp});
      unattached_.push_back(frames);
    }
  }

  bool write_memory(Root root, Region::Use use) {
    out_.root(root);
    in_tables_ = use == Region::Use::tables;
    doubts_malloc_ = use != Region::Use::globals;
    const auto place_of = [&](const std::byte* slot) {
      return root == Root::globals ? reinterpret_cast<uintptr_t>(slot) / kWord : 0;
    };
    const auto scan_if = [&](Region::Use found, const std::byte* start, const std::byte* end) {
      if (found == use && start < end) scan_written({start, end}, Holds::root_words, place_of);
    };
    std::span regions = regions_.items();
    auto split = [&](Bytes mapping) {
      const std::byte* at = mapping.data();
      const std::byte* const end = at + mapping.size();
      for (; !regions.empty() && regions.front().start < end; regions = regions.subspan(1)) {
        const Region& region = regions.front();
        scan_if(Region::Use::unmanaged, at, region.start);
        scan_if(region.use, std::max(at, region.start), std::min(end, region.end));
        at = std::max(at, region.end);
        if (region.end > end) break;
      }
      scan_if(Region::Use::unmanaged, at, end);
    };
    return base::for_each_private_mapping(call<decltype(split), Bytes>, &split);
  }

  struct Sampled {
    uint64_t node;
    const base::StackRecord* site;
    double weight;
  };

  const WalkOrder& order_;
  proto::snapshot::Encoder<PipeSink> out_;
  const heap::BlockIndex blocks_;
  Classes classes_;
  const base::WrittenPages written_;
  List<Bytes> unattached_;
  List<Region> regions_;
  List<Sleeper> sleepers_;
  Bytes sleepers_range_;
  List<Sampled> sampled_;
  uint64_t node_ = 0;
  bool in_tables_ = false;      // Markers leave pointers to everything there, and only root words count.
  bool doubts_malloc_ = false;  // Much of this memory is dead.
};

}  // namespace

void walk_and_exit(const base::StoppedWorld& world, const WalkOrder& order) {
  world.for_each_thread([](base::Thread& thread, const base::Snapshot& snapshot) {
    if (snapshot.low != nullptr) threads.push_back({&thread, &snapshot});
  });
  // The heap is libtern_malloc.so's. Nothing else runs here, so this library's own, which is empty, can give way.
  if (is_preloaded) heap::arena = *order.malloc->arena;
  base::exit_copy(Walk(order).run() ? 0 : 1);
}

}  // namespace tern::agent::snapshot
