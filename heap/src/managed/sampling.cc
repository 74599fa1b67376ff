#include "tern/heap/sampling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "tern/base/keep_errno.h"
#include "tern/base/lock.h"
#include "tern/base/symbolizer.h"
#include "tern/heap/lane.h"

namespace tern::heap {
namespace {

constexpr size_t kAllocated = 0, kInUse = 1;  // A record's counters.
constexpr double kCountsPerBlock = 1024;      // They are integers, and weights are not.

// A site with this many samples is known to a sixth, and more would only cost memory.
constexpr double kSamplesPerSite = 32;
// A sampled block of malloc's takes a page. Beyond the first of these, each step halves how finely new ones are
// sampled, so the fine samples come to about a thousand pages at most.
constexpr int64_t kFreeFineBlocks = 512;
constexpr int64_t kFineBlocksPerStep = 128;

// Read relaxed: they publish nothing.
std::atomic<size_t> rate{0};
std::atomic<size_t> fine_rate{0};
std::atomic<int64_t> fine_blocks{0};
std::atomic<uint64_t> walks{0};
std::atomic<size_t> padding{0};
std::atomic<base::Nanos> last_review{0};
std::atomic<base::Nanos> last_full_review{0};
constinit base::StackTable sites;

// A live sample. The collector does not scan these.
struct alignas(base::kCacheLine) Followed {
  void add_to(size_t counter, int sign = 1) const {
    record.load()->counters[counter] += sign * static_cast<int64_t>(weight * kCountsPerBlock);
  }
  void count(base::Nanos now) {
    if (counted != 0) return;
    counted = now;
    add_to(kInUse);
  }

  size_t malloc_padding() const { return -record.load()->tag() % kPageSize; }

  // Zero while it is unused. It is set last and cleared first, so a reader that sees one value twice saw one sample.
  std::atomic<base::Nanos> born;
  std::atomic<base::Nanos> counted;
  std::atomic<base::StackRecord*> record;
  std::atomic<double> weight;
  std::atomic<Followed*> next;
  const std::byte* object;  // If it is managed.
  uint32_t first_epoch;     // Whose cycle can find it dead.
  bool is_fine_block;
};

// Takes no lock and never unmaps, so malloc and a forked child may use it, and anyone may read any node.
class NodePool {
 public:
  // Null if memory has run out.
  Followed* take() {
    for (uint64_t head = unused_;;) {
      Followed* const node = node_of(head);
      if (node == nullptr) return grow();
      if (unused_.compare_exchange_weak(head, after(head, node->next))) return node;
    }
  }

  void give(Followed& node) {
    node.born = 0;
    uint64_t head = unused_;
    do {
      node.next = node_of(head);
    } while (!unused_.compare_exchange_weak(head, after(head, &node)));
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Chunk* chunk = chunks_; chunk != nullptr; chunk = chunk->next)
      std::ranges::for_each(chunk->nodes, visit);
  }

 private:
  struct Chunk {
    Followed nodes[1023];
    Chunk* next;
  };

  // The head is a node's address, and above it a count of changes, which tells a node that has left and come back.
  static constexpr int kNodeBits = base::kAddressBits - std::countr_zero(alignof(Followed));
  static Followed* node_of(uint64_t head) {
    return reinterpret_cast<Followed*>(head % (uint64_t{1} << kNodeBits) * alignof(Followed));
  }
  static uint64_t after(uint64_t head, const Followed* node) {
    return ((head >> kNodeBits) + 1) << kNodeBits | reinterpret_cast<uintptr_t>(node) / alignof(Followed);
  }

  Followed* grow() {
    auto* const chunk = static_cast<Chunk*>(base::try_map_zeroed(sizeof(Chunk)));
    if (chunk == nullptr) return nullptr;
    chunk->next = chunks_;
    while (!chunks_.compare_exchange_weak(chunk->next, chunk)) continue;
    for (Followed& node : std::span(chunk->nodes).subspan(1)) give(node);
    return chunk->nodes;
  }

  std::atomic<uint64_t> unused_{0};
  std::atomic<Chunk*> chunks_{nullptr};
};
constinit NodePool nodes;

// In (0, 1]. SplitMix64, whose state threads can share.
double uniform() {
  static constinit std::atomic<uint64_t> state{0};
  if (state.load(std::memory_order_relaxed) == 0) state = base::random_seed();
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return static_cast<double>(((bits ^ bits >> 31) >> 11) + 1) * 0x1p-53;
}

// The mean distance that threads count down.
size_t counted_rate() {
  const size_t coarse = rate.load(std::memory_order_relaxed);
  const size_t fine = fine_rate.load(std::memory_order_relaxed);
  return fine != 0 ? std::min(fine, coarse) : coarse;
}

size_t change_rate(std::atomic<size_t>& which, size_t bytes) {
  const size_t old = which.exchange(bytes);
  if (old != bytes) ++sample_rate_changes;
  return old;
}

// Null unless the block is to be followed. Of the blocks that end a count, each site keeps as many as its own rate
// would have caught. That rate depends only on earlier samples, so the estimates stay unbiased.
Followed* record_allocation(size_t charged, size_t size, std::string_view type) {
  const size_t coarse = rate.load(std::memory_order_relaxed);
  const size_t counted = std::min(counted_rate(), coarse);
  if (counted == 0 || base::SharedSymbolizer::is_caller()) return nullptr;
  const base::KeepErrno keep;
  ++walks;
  base::StackRecord& record = sites.intern_caller(type, size);
  const double held = static_cast<double>(record.counters[kInUse]) / kCountsPerBlock * static_cast<double>(size);
  const size_t wanted = std::max(type.empty() ? small_site_sample_rate() : counted,
                                 static_cast<size_t>(std::max(held, 0.0) / kSamplesPerSite));
  const size_t mean = std::clamp(wanted, counted, coarse);
  charged = std::max<size_t>(charged, 1);
  const double chance = sample_probability(charged, mean);
  if (mean != counted && uniform() * sample_probability(charged, counted) > chance) return nullptr;

  Followed* const node = nodes.take();
  if (node == nullptr) return nullptr;
  node->record = &record;
  node->weight = 1 / chance;
  node->counted = 0;
  node->is_fine_block = type.empty() && mean < coarse && size <= kMaxSmallSize;
  node->born = base::now();
  node->add_to(kAllocated);
  return node;
}

void forget(Followed& node) {
  if (node.counted != 0) node.add_to(kInUse, -1);
  nodes.give(node);
}

struct List {
  Followed* head = nullptr;

  void push(Followed& node) { node.next = std::exchange(head, &node); }
  Followed* pop() { return head != nullptr ? std::exchange(head, head->next) : nullptr; }
};

constinit base::Lock lock;
constinit List fresh TERN_GUARDED_BY(lock);
// The collector's.
constinit List young;
constinit List old;

void review(List list, const Colours& now, base::Nanos time) {
  while (Followed* node = list.pop()) {
    const Slot slot = find_slot(node->object);
    if (slot && *slot.mark == kSuspect) {
      // Whether it lives is decided later, so it counts from the second cycle that finds it.
      if (node->first_epoch < now.epoch) node->count(time);
      young.push(*node);
    } else if (!slot || !survives(*slot.mark, now.marked)) {
      forget(*node);
    } else if (node->first_epoch > now.epoch || *slot.mark == kFresh) {
      young.push(*node);
    } else {
      node->count(time);
      old.push(*node);
    }
  }
}

}  // namespace

size_t set_sample_rate(size_t bytes) { return change_rate(rate, std::min(bytes, kMaxSampleRate)); }
size_t sample_rate() { return rate; }
void set_fine_sample_rate(size_t bytes) { change_rate(fine_rate, bytes); }
uint64_t sampling_walks() { return walks; }
size_t sampling_padding() { return padding; }

size_t small_site_sample_rate() {
  constexpr int64_t kMostSteps = std::bit_width(kMaxSampleRate);
  const int64_t steps = (fine_blocks.load(std::memory_order_relaxed) - kFreeFineBlocks) / kFineBlocksPerStep;
  return std::min(counted_rate() << std::clamp<int64_t>(steps, 0, kMostSteps), rate.load(std::memory_order_relaxed));
}

double sample_probability(size_t size, size_t mean) {
  constexpr size_t kCertain = 32;  // Far enough below where expm1 would underflow.
  return size >= kCertain * mean ? 1 : -std::expm1(-static_cast<double>(size) / static_cast<double>(mean));
}

int32_t sample_distance() noexcept {
  const size_t mean = counted_rate();
  return static_cast<int32_t>(-std::log(uniform()) * static_cast<double>(mean != 0 ? mean : kDefaultSampleRate));
}

// The caller holds the object until it is on the list, so no cycle frees it before a review has seen it.
void sample_object(const std::byte* object, std::string_view type) {
  const size_t size = find_slot(object).size();
  Followed* const node = record_allocation(size, size, type);
  if (node == nullptr) return;
  const base::RuntimeScope scope;
  const Colours now = colours.load();
  node->object = object;
  node->first_epoch = now.epoch + (now.black ? 1 : 0);
  const base::LockGuard guard(lock);
  fresh.push(*node);
}

void review_samples(bool minor) {
  const Colours now = colours.load();
  const base::Nanos time = base::now();
  if (!minor) review(std::exchange(old, {}), now, time);
  review(std::exchange(young, {}), now, time);
  lock.lock();
  const List taken = std::exchange(fresh, {});
  lock.unlock();
  review(taken, now, time);
  last_review = time;
  if (!minor) last_full_review = time;
}

ReviewTimes last_reviews() { return {last_review, last_full_review}; }

constinit const MallocSampler kMallocSampler{
    .distance = sample_distance,
    .allocated =
        [](size_t charged, size_t block_size) noexcept {
          Followed* const node = record_allocation(charged, block_size, {});
          if (node != nullptr) {
            node->count(node->born);
            if (node->is_fine_block) ++fine_blocks;
            padding += node->malloc_padding();
          }
          return reinterpret_cast<uint64_t>(node);
        },
    .freed =
        [](uint64_t ticket) noexcept {
          Followed& node = *reinterpret_cast<Followed*>(ticket);
          if (node.is_fine_block) --fine_blocks;
          padding -= node.malloc_padding();
          forget(node);
        },
    .rate_changes = sample_rate_changes,
};

const base::StackRecord& site_of(uint64_t ticket) { return *reinterpret_cast<const Followed*>(ticket)->record; }
double weight_of(uint64_t ticket) { return reinterpret_cast<const Followed*>(ticket)->weight; }

void for_each_live_sample(const std::function<void(const LiveSample&)>& visit) {
  nodes.for_each([&](const Followed& node) {
    const base::Nanos born = node.born;
    if (born == 0) return;
    const LiveSample sample{node.record, node.weight, born, node.counted};
    if (node.born == born) visit(sample);
  });
}

// Nothing else runs.
void for_each_sampled_object(void (*visit)(const std::byte*, const base::StackRecord&, double, void*),
                             void* argument) TERN_UNCHECKED_LOCKING {
  for (const List& list : {fresh, young, old}) {
    for (const Followed* node = list.head; node != nullptr; node = node->next)
      visit(node->object, *node->record, node->weight, argument);
  }
}

void for_each_heap_site(const std::function<void(const HeapSite&)>& visit) {
  const bool has_collected = colours.load().epoch != 0;
  sites.for_each([&](const base::StackRecord& record) {
    const auto in_use = static_cast<double>(record.counters[kInUse]) / kCountsPerBlock;
    const auto allocated = static_cast<double>(record.counters[kAllocated]) / kCountsPerBlock;
    if (allocated == 0) return;
    visit({record, record.tag(), allocated, has_collected || record.label().empty() ? in_use : allocated});
  });
}

}  // namespace tern::heap
