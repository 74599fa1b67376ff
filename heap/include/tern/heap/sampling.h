// The samples behind the heap profile, of managed objects and of malloc's blocks.
//
// Sampled bytes are a Poisson process over allocated bytes. A block of size s is so caught with probability
// p = 1 - exp(-s / rate) and stands for 1 / p blocks, which makes the estimates unbiased.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "tern/base/stack_table.h"
#include "tern/heap/malloc_link.h"

namespace tern::heap {

inline constexpr size_t kDefaultSampleRate = size_t{512} << 10;  // Go's default.
inline constexpr size_t kMaxSampleRate = size_t{32} << 20;       // The longest distance then fits 31 bits.

// The mean number of bytes between samples. Zero, the initial value, turns sampling off. Returns the old value.
size_t set_sample_rate(size_t bytes);
size_t sample_rate();

// The bytes until the next sample. It is drawn even while sampling is off, so that turning it on needs no handshake.
int32_t sample_distance() noexcept;

// Records a new managed object, which the caller holds. Best called outside a RuntimeScope: it takes microseconds.
void sample_object(const std::byte* object, std::string_view type);

// For the collector's thread, between the end of marking and the next epoch.
void review_samples(bool minor);

extern const MallocSampler kMallocSampler;

// Estimates for one stack, type and size.
struct HeapSite {
  const base::StackRecord& stack;  // Its label is the type, and is empty for malloc.
  size_t size;
  double allocated;
  // A managed object counts from the first cycle that it survives, or at once until there has been a cycle.
  double in_use;
};
void for_each_heap_site(const std::function<void(const HeapSite&)>& visit);

// Where a sampled block of malloc's was allocated. The record's tag is the block's size.
const base::StackRecord& site_of(uint64_t ticket);

// For a copy of the process, where nothing runs. It may miss those that the collector was reviewing.
void for_each_sampled_object(void (*visit)(const std::byte* object, const base::StackRecord& site, void* argument),
                             void* argument);

// The chance that a block is sampled.
double sample_probability(size_t size, size_t rate);

}  // namespace tern::heap
