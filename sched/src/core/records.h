// Storage for the scheduler's records. It is never unmapped, so a stale pointer to a record is always safe to read.
#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <new>
#include <utility>

#include "tern/base/internal/os.h"
#include "tern/sched/internal/wait_queue.h"

namespace tern::sched {

// An array that grows without moving. One thread at a time may add to it; any may read it meanwhile.
// sched/gdb/tern-gdb.py knows this layout.
template <typename T, size_t kChunk, size_t kMaxChunks>
class RecordTable {
 public:
  static constexpr size_t kChunkSize = kChunk;

  size_t size() const { return size_.load(std::memory_order_acquire); }
  T& operator[](size_t index) const { return chunks_[index / kChunk][index % kChunk]; }

  template <typename... Args>
  T& add(Args... args) {
    const size_t index = size_.load(std::memory_order_relaxed);
    if (index % kChunk == 0) chunks_[index / kChunk] = static_cast<T*>(base::map_zeroed(kChunk * sizeof(T)));
    T* record = ::new (&(*this)[index]) T(args...);
    size_.store(index + 1, std::memory_order_release);
    return *record;
  }

  bool full() const { return size() == kChunk * kMaxChunks; }

 private:
  std::atomic<size_t> size_{0};
  T* chunks_[kMaxChunks] = {};
};

// Free records that all processors share, in chains through `next`. A chain's first record links to the next chain.
template <typename T>
class Depot {
 public:
  void put(T* chain) {
    const std::lock_guard guard(lock_);
    chain->next_chain = chains_;
    chains_ = chain;
  }

  T* take() {
    const std::lock_guard guard(lock_);
    return chains_ != nullptr ? std::exchange(chains_, chains_->next_chain) : nullptr;
  }

 private:
  SpinLock lock_;
  T* chains_ = nullptr;
};

// One processor's free records, most recently used first. It trades them with a Depot about `kChain` at a time.
template <typename T, int kChain>
class FreeList {
 public:
  // Null if it is empty.
  T* take() {
    if (current_ == nullptr) {
      current_ = std::exchange(spare_, nullptr);
      count_ = kChain;
      if (current_ == nullptr) return nullptr;
    }
    --count_;
    return std::exchange(current_, current_->next);
  }

  // Only when it is empty.
  void refill(T* chain) { spare_ = chain; }

  void put(T& record, Depot<T>& depot) {
    if (count_ >= kChain) {
      if (current_ != nullptr) {
        if (spare_ != nullptr) depot.put(spare_);
        spare_ = std::exchange(current_, nullptr);
      }
      count_ = 0;
    }
    record.next = std::exchange(current_, &record);
    ++count_;
  }

 private:
  T* current_ = nullptr;
  T* spare_ = nullptr;
  int count_ = 0;
};

// First in, first out, through the records' `next`. Its owner's lock guards it, but anyone may look at the size.
template <typename T>
class Fifo {
 public:
  size_t size() const { return size_.load(std::memory_order_relaxed); }
  bool empty() const { return size() == 0; }

  void push(T& record) { append(record, record, 1); }
  void push_front(T& record) {
    if (empty()) return push(record);
    record.next = std::exchange(head_, &record);
    size_.store(size() + 1, std::memory_order_relaxed);
  }

  void append(Fifo& other) {
    if (!other.empty()) append(*other.head_, *other.tail_, other.size_.exchange(0, std::memory_order_relaxed));
  }

  // Moves the first record that passes `test` to the front. False if none does.
  template <typename Test>
  bool bring_forward(Test test) {
    if (empty() || test(*head_)) return !empty();
    for (T* before = head_; before != tail_; before = before->next) {
      T& record = *before->next;
      if (!test(record)) continue;
      before->next = record.next;
      if (tail_ == &record) tail_ = before;
      record.next = std::exchange(head_, &record);
      return true;
    }
    return false;
  }

  T* pop() {
    if (empty()) return nullptr;
    size_.store(size() - 1, std::memory_order_relaxed);
    return std::exchange(head_, head_->next);
  }

 private:
  void append(T& first, T& last, size_t count) {
    (empty() ? head_ : tail_->next) = &first;
    tail_ = &last;
    size_.store(size() + count, std::memory_order_relaxed);
  }

  T* head_ = nullptr;
  T* tail_ = nullptr;
  std::atomic<size_t> size_{0};
};

}  // namespace tern::sched
