// Remembers which calls wait.
//
// Nothing tells whether a read will block before it has, and asking the kernel would double the cost of one that does
// not. But a place in the code nearly always does what it did before.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tern/base/internal/arch.h"

namespace tern::sched {

// Any thread, without a lock. A lost update only makes a guess worse.
class CallSites {
 public:
  // A needless hand-off costs microseconds, and a missed one the millisecond or so until the monitor's next round.
  static constexpr uint64_t kQuickCallsToTrust = 512;

  // True of a site that it does not know.
  bool may_wait(const void* site) { return quick_calls(site, entry_for(site)) < kQuickCallsToTrust; }

  void note(const void* site, bool has_waited) {
    Entry& entry = entry_for(site);
    const uint64_t count = has_waited ? 0 : std::min(quick_calls(site, entry) + 1, kQuickCallsToTrust);
    const uint64_t word = key_of(site) << kCountBits | count;
    if (entry.load(std::memory_order_relaxed) != word) entry.store(word, std::memory_order_relaxed);
  }

 private:
  // A site, and how many of its calls in a row were quick.
  using Entry = std::atomic<uint64_t>;
  static constexpr int kCountBits = 16;
  static_assert(base::kAddressBits + kCountBits <= 64);
  static constexpr int kIndexBits = 12;  // Few programs call libc from more than some hundred places.
  static constexpr size_t kProbes = 4;

  static uint64_t key_of(const void* site) { return reinterpret_cast<uintptr_t>(site) << kCountBits >> kCountBits; }

  static uint64_t quick_calls(const void* site, const Entry& entry) {
    const uint64_t word = entry.load(std::memory_order_relaxed);
    return word >> kCountBits == key_of(site) ? word % (uint64_t{1} << kCountBits) : 0;
  }

  // The site's own, or else the one that it would take.
  Entry& entry_for(const void* site) {
    const size_t first = key_of(site) * 0x9e3779b97f4a7c15 >> (64 - kIndexBits);
    for (size_t probe = 0; probe < kProbes; ++probe) {
      Entry& entry = entries_[(first + probe) % entries_.size()];
      const uint64_t word = entry.load(std::memory_order_relaxed);
      if (word == 0 || word >> kCountBits == key_of(site)) return entry;
    }
    return entries_[first];
  }

  std::array<Entry, size_t{1} << kIndexBits> entries_{};
};

}  // namespace tern::sched
