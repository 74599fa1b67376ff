// A table with an entry for every 2^kShift bytes of the address space. It costs memory only where it is used.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/internal/arch.h"
#include "tern/base/internal/os.h"
#include "tern/base/lock.h"

namespace tern::base {

// Entries start as zero bytes. Define tables as constinit globals.
template <typename Entry, int kShift>
class SparseTable {
 public:
  static constexpr int kLeafShift = 30;  // A leaf for each GiB keeps the top level to 1 MiB.
  static constexpr size_t kLeafEntries = size_t{1} << (kLeafShift - kShift);

  // Null if nothing near `address` was ever touched.
  TERN_INLINE Entry* find(const void* address) const {
    const auto bits = reinterpret_cast<uintptr_t>(address);
    Leaf* leaf = leaves_[leaf_index(bits)].load(std::memory_order_acquire);
    return leaf != nullptr ? &leaf->entries[(bits >> kShift) % kLeafEntries] : nullptr;
  }

  // An attached thread calls this in a RuntimeScope.
  TERN_INLINE Entry& touch(const void* address) {
    Entry* entry = find(address);
    return entry != nullptr ? *entry : touch_slow(address);
  }

  // Calls `visit(first_address, entries)` for each part of the table that exists.
  template <typename Visit>
  void for_each_leaf(Visit visit) {
    for (Leaf* leaf = newest_.load(std::memory_order_acquire); leaf != nullptr; leaf = leaf->older) {
      visit(leaf->first_address, std::span<Entry>(leaf->entries));
    }
  }

 private:
  static constexpr size_t kLeaves = size_t{1} << (kAddressBits - kLeafShift);

  struct Leaf {
    Entry entries[kLeafEntries];
    std::byte* first_address;
    Leaf* older;
  };

  static size_t leaf_index(uintptr_t bits) { return (bits >> kLeafShift) % kLeaves; }

  [[gnu::noinline]] Entry& touch_slow(const void* address) {
    const LockGuard guard(lock_);
    if (find(address) == nullptr) {
      const size_t index = leaf_index(reinterpret_cast<uintptr_t>(address));
      auto* leaf = static_cast<Leaf*>(map_zeroed(sizeof(Leaf)));
      leaf->first_address = reinterpret_cast<std::byte*>(index << kLeafShift);
      leaf->older = newest_.load(std::memory_order_relaxed);
      newest_.store(leaf, std::memory_order_release);
      leaves_[index].store(leaf, std::memory_order_release);
    }
    return *find(address);
  }

  std::atomic<Leaf*> leaves_[kLeaves]{};
  std::atomic<Leaf*> newest_{nullptr};
  Lock lock_;
};

}  // namespace tern::base
