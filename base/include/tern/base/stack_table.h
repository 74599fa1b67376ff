// Distinct call stacks, each with counters: what every profile is made of.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace tern::base {

// Its frames and its label follow it in memory.
class StackRecord {
 public:
  static constexpr size_t kMaxFrames = 128;  // As in Go's profiles.
  static constexpr size_t kMaxLabel = 1000;

  // Innermost first.
  std::span<const uintptr_t> frames() const { return {reinterpret_cast<const uintptr_t*>(this + 1), frame_count_}; }
  std::string_view label() const {
    return {reinterpret_cast<const char*>(frames().data() + frame_count_), label_size_};
  }
  uint64_t tag() const { return tag_; }

  std::atomic<int64_t> counters[2]{};

 private:
  friend class StackTable;

  StackRecord* next_ = nullptr;
  uint64_t tag_ = 0;
  uint32_t hash_ = 0;
  uint16_t frame_count_ = 0;
  uint16_t label_size_ = 0;
};

// Takes no lock and never calls malloc, so malloc, a signal handler and a forked child may add to it.
class StackTable {
 public:
  // Once the records fill this much, new ones lose their frames.
  static constexpr size_t kCapacity = size_t{64} << 20;

  // The record for these three, which are cut to a record's limits. It lasts until clear().
  StackRecord& intern(std::span<const uintptr_t> frames, std::string_view label = {}, uint64_t tag = 0);
  // Likewise, for the caller's own stack.
  StackRecord& intern_caller(std::string_view label = {}, uint64_t tag = 0);

  // May miss records that are added meanwhile.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& head : heads_) {
      for (const StackRecord* record = head.load(); record != nullptr; record = record->next_) visit(*record);
    }
    visit(overflow_);
  }

  // Frees the records. Nobody else may be using the table.
  void clear();

 private:
  static constexpr size_t kChains = 8192;  // A guess at the number of distinct stacks in a profile.
  static constexpr size_t kChunkSize = size_t{256} << 10;
  static constexpr size_t kChunks = kCapacity / kChunkSize * 9 / 8;  // The rest is for records without frames.

  std::byte* allocate(size_t size);

  std::atomic<StackRecord*> heads_[kChains]{};
  std::atomic<std::byte*> chunks_[kChunks]{};
  std::atomic<size_t> used_{0};
  StackRecord overflow_;
};

}  // namespace tern::base
