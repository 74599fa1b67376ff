#include "tern/base/stack_table.h"

#include <algorithm>
#include <array>
#include <functional>
#include <new>

#include "tern/base/backtrace.h"
#include "tern/base/internal/bits.h"
#include "tern/base/internal/os.h"

namespace tern::base {
namespace {

uint32_t hash_of(std::span<const uintptr_t> frames, std::string_view label, uint64_t tag) {
  const std::hash<std::string_view> hash;
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  const uint64_t of_frames = hash({reinterpret_cast<const char*>(frames.data()), frames.size_bytes()});
  return static_cast<uint32_t>(((of_frames ^ hash(label)) + tag) * kOdd >> 32);
}

}  // namespace

// Null if the table is full, or memory has run out.
std::byte* StackTable::allocate(size_t size) {
  for (;;) {
    const size_t offset = used_.fetch_add(size);
    if (offset / kChunkSize >= kChunks) return nullptr;
    if (offset % kChunkSize + size > kChunkSize) continue;
    std::atomic<std::byte*>& chunk = chunks_[offset / kChunkSize];
    if (std::byte* absent = nullptr; chunk == absent) {
      auto* const fresh = static_cast<std::byte*>(try_map_zeroed(kChunkSize));
      if (fresh == nullptr) return nullptr;
      if (!chunk.compare_exchange_strong(absent, fresh)) unreserve(fresh, kChunkSize);
    }
    return chunk + offset % kChunkSize;
  }
}

StackRecord& StackTable::intern(std::span<const uintptr_t> frames, std::string_view label, uint64_t tag) {
  frames = frames.first(std::min(frames.size(), StackRecord::kMaxFrames));
  label = label.substr(0, StackRecord::kMaxLabel);
  const uint32_t hash = hash_of(frames, label, tag);
  std::atomic<StackRecord*>& head = heads_[hash % kChains];
  StackRecord* fresh = nullptr;
  for (StackRecord* first = head.load();;) {
    for (StackRecord* record = first; record != nullptr; record = record->next_) {
      if (record->hash_ == hash && record->tag_ == tag && record->label() == label &&
          std::ranges::equal(record->frames(), frames)) {
        return *record;
      }
    }
    if (fresh == nullptr) {
      if (used_ >= kCapacity && !frames.empty()) return intern({}, label, tag);
      std::byte* const memory =
          allocate(sizeof(StackRecord) + frames.size_bytes() + align_up(label.size(), alignof(StackRecord)));
      if (memory == nullptr) return overflow_;
      fresh = new (memory) StackRecord;
      fresh->tag_ = tag;
      fresh->hash_ = hash;
      fresh->frame_count_ = static_cast<uint16_t>(frames.size());
      fresh->label_size_ = static_cast<uint16_t>(label.size());
      uintptr_t* const end = std::ranges::copy(frames, reinterpret_cast<uintptr_t*>(fresh + 1)).out;
      std::ranges::copy(label, reinterpret_cast<char*>(end));
    }
    fresh->next_ = first;
    if (head.compare_exchange_strong(first, fresh)) return *fresh;
  }
}

StackRecord& StackTable::intern_caller(std::string_view label, uint64_t tag) {
  std::array<uintptr_t, StackRecord::kMaxFrames> frames;
  return intern(std::span(frames).first(capture_stack(frames)), label, tag);
}

void StackTable::clear() {
  for (auto& head : heads_) head = nullptr;
  for (auto& chunk : chunks_) {
    if (std::byte* const memory = chunk.exchange(nullptr)) unreserve(memory, kChunkSize);
  }
  used_ = 0;
  for (auto& counter : overflow_.counters) counter = 0;
}

}  // namespace tern::base
