#include "tern/heap/sampling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "tern/base/keep_errno.h"
#include "tern/base/lock.h"
#include "tern/heap/lane.h"

namespace tern::heap {
namespace {

constexpr size_t kAllocated = 0, kInUse = 1;  // A record's counters.
constexpr double kCountsPerBlock = 1024;      // They are integers, and weights are not.

std::atomic<size_t> rate{0};  // Read relaxed: it publishes nothing.
constinit base::StackTable sites;

// A sample in one word: its record, and above that the high bits of its weight as a float.
class Ticket {
 public:
  explicit Ticket(uint64_t word) : word_(word) {}
  Ticket(base::StackRecord& record, double weight)
      : word_(reinterpret_cast<uintptr_t>(&record) / alignof(base::StackRecord) |
              uint64_t{std::bit_cast<uint32_t>(static_cast<float>(weight)) >> kDroppedBits} << kRecordBits) {}

  uint64_t word() const { return word_; }

  base::StackRecord& record() const {
    return *reinterpret_cast<base::StackRecord*>(word_ % (uint64_t{1} << kRecordBits) * alignof(base::StackRecord));
  }

  void add_to(size_t counter, int sign = 1) const {
    const auto weight = std::bit_cast<float>(static_cast<uint32_t>(word_ >> kRecordBits) << kDroppedBits);
    record().counters[counter] += sign * static_cast<int64_t>(weight * kCountsPerBlock);
  }

 private:
  static constexpr int kRecordBits = base::kAddressBits - std::countr_zero(alignof(base::StackRecord));
  static constexpr int kDroppedBits = 31 - (64 - kRecordBits);  // The sign bit is always clear.

  uint64_t word_;
};

// The word is zero if sampling is off.
Ticket record_allocation(size_t charged, size_t size, std::string_view type) {
  const size_t mean = rate.load(std::memory_order_relaxed);
  if (mean == 0) return Ticket(0);
  const base::KeepErrno keep;
  const Ticket ticket(sites.intern_caller(type, size), 1 / sample_probability(std::max<size_t>(charged, 1), mean));
  ticket.add_to(kAllocated);
  return ticket;
}

// A sampled managed object. The collector does not scan these.
struct Followed {
  Followed* next;
  const std::byte* object;
  Ticket ticket;
  uint32_t first_epoch;  // Whose cycle can find it dead.
  bool counted;
};

struct List {
  Followed* head = nullptr;

  void push(Followed& node) { node.next = std::exchange(head, &node); }
  Followed* pop() { return head != nullptr ? std::exchange(head, head->next) : nullptr; }
};

constinit base::Lock lock;
constinit List unused TERN_GUARDED_BY(lock);
constinit List fresh TERN_GUARDED_BY(lock);
// The collector's.
constinit List young;
constinit List old;

Followed& take_unused() TERN_REQUIRES(lock) {
  if (unused.head == nullptr) {
    constexpr size_t kAtOnce = 512;
    for (Followed& node : std::span(static_cast<Followed*>(base::map_zeroed(kAtOnce * sizeof(Followed))), kAtOnce)) {
      unused.push(node);
    }
  }
  return *unused.pop();
}

void review(List list, const Colours& now) {
  while (Followed* node = list.pop()) {
    const Slot slot = find_slot(node->object);
    if (slot && *slot.mark == kSuspect) {
      // Whether it lives is decided later, so it counts from the second cycle that finds it.
      if (node->first_epoch < now.epoch && !std::exchange(node->counted, true)) node->ticket.add_to(kInUse);
      young.push(*node);
    } else if (!slot || !survives(*slot.mark, now.marked)) {
      if (node->counted) node->ticket.add_to(kInUse, -1);
      const base::LockGuard guard(lock);
      unused.push(*node);
    } else if (node->first_epoch > now.epoch || *slot.mark == kFresh) {
      young.push(*node);
    } else {
      if (!std::exchange(node->counted, true)) node->ticket.add_to(kInUse);
      old.push(*node);
    }
  }
}

}  // namespace

size_t set_sample_rate(size_t bytes) { return rate.exchange(std::min(bytes, kMaxSampleRate)); }
size_t sample_rate() { return rate; }

double sample_probability(size_t size, size_t mean) {
  constexpr size_t kCertain = 32;  // Far enough below where expm1 would underflow.
  return size >= kCertain * mean ? 1 : -std::expm1(-static_cast<double>(size) / static_cast<double>(mean));
}

int32_t sample_distance() noexcept {
  // SplitMix64, whose state threads can share.
  static constinit std::atomic<uint64_t> state{0};
  if (state.load(std::memory_order_relaxed) == 0) state = base::random_seed();
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  const double uniform = static_cast<double>(((bits ^ bits >> 31) >> 11) + 1) * 0x1p-53;
  const size_t mean = rate.load(std::memory_order_relaxed);
  return static_cast<int32_t>(-std::log(uniform) * static_cast<double>(mean != 0 ? mean : kDefaultSampleRate));
}

// The caller holds the object until it is on the list, so no cycle frees it before a review has seen it.
void sample_object(const std::byte* object, std::string_view type) {
  const size_t size = find_slot(object).size();
  const Ticket ticket = record_allocation(size, size, type);
  if (ticket.word() == 0) return;
  const base::RuntimeScope scope;
  const Colours now = colours.load();
  const base::LockGuard guard(lock);
  fresh.push(take_unused() = {nullptr, object, ticket, now.epoch + (now.black ? 1 : 0), false});
}

void review_samples(bool minor) {
  const Colours now = colours.load();
  if (!minor) review(std::exchange(old, {}), now);
  review(std::exchange(young, {}), now);
  lock.lock();
  const List taken = std::exchange(fresh, {});
  lock.unlock();
  review(taken, now);
}

constinit const MallocSampler kMallocSampler{
    .distance = sample_distance,
    .allocated =
        [](size_t charged, size_t block_size) noexcept {
          const Ticket ticket = record_allocation(charged, block_size, {});
          if (ticket.word() != 0) ticket.add_to(kInUse);
          return ticket.word();
        },
    .freed = [](uint64_t ticket) noexcept { Ticket(ticket).add_to(kInUse, -1); },
};

const base::StackRecord& site_of(uint64_t ticket) { return Ticket(ticket).record(); }

// Nothing else runs.
void for_each_sampled_object(void (*visit)(const std::byte*, const base::StackRecord&, void*),
                             void* argument) TERN_UNCHECKED_LOCKING {
  for (const List& list : {fresh, young, old}) {
    for (const Followed* node = list.head; node != nullptr; node = node->next)
      visit(node->object, node->ticket.record(), argument);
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
