// The samples behind the heap profile, of managed objects and of malloc's blocks.
//
// Sampled bytes are a Poisson process over allocated bytes. A block of size s is so caught with probability
// p = 1 - exp(-s / rate) and stands for 1 / p blocks, which makes the estimates unbiased.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "tern/base/internal/os.h"
#include "tern/base/stack_table.h"
#include "tern/heap/malloc_link.h"

namespace tern::heap {

inline constexpr size_t kDefaultSampleRate = size_t{512} << 10;  // Go's default.
inline constexpr size_t kMaxSampleRate = size_t{32} << 20;       // The longest distance then fits 31 bits.

// The mean number of bytes between samples. Zero, the initial value, turns sampling off. Returns the old value.
size_t set_sample_rate(size_t bytes);
size_t sample_rate();

// Samples small sites more often, so that a slow leak shows sooner: every `bytes`, if that is below the rate. Each
// sample costs a walk of the stack, so this suits a program that allocates little. Zero, the initial value, ends it.
// A site that holds much, and so has samples enough, still goes by the rate.
void set_fine_sample_rate(size_t bytes);
// The mean number of bytes between the samples of a new site.
size_t small_site_sample_rate();
// How many stacks sampling has walked, which is nearly all of its cost.
uint64_t sampling_walks();
// What sampled blocks add to malloc's pages, since each has whole pages to itself.
size_t sampling_padding();

// The bytes until the next sample. It is drawn even while sampling is off, so that turning it on needs no handshake.
int32_t sample_distance() noexcept;
// A thread that finds this changed draws again. A distance from a coarser rate could hide its next megabytes.
inline constinit std::atomic<uint32_t> sample_rate_changes{0};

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

// A sampled block that has not been freed, or found dead.
struct LiveSample {
  const base::StackRecord* stack;  // As in HeapSite. Its tag is the block's size.
  double weight;                   // How many blocks it stands for: 1 / p.
  base::Nanos born;
  base::Nanos counted;  // Since when it is in use. Zero for a managed object that no cycle has yet seen survive.
};
// It takes no lock, and may miss the blocks that come or go meanwhile.
void for_each_live_sample(const std::function<void(const LiveSample&)>& visit);

// When review_samples last ran, and last did for a full cycle. Zero if it never has.
struct ReviewTimes {
  base::Nanos any;
  base::Nanos full;
};
ReviewTimes last_reviews();

// Where a sampled block of malloc's was allocated, and how many it stands for. The record's tag is the block's size.
const base::StackRecord& site_of(uint64_t ticket);
double weight_of(uint64_t ticket);

// For a copy of the process, where nothing runs. It may miss those that the collector was reviewing.
void for_each_sampled_object(void (*visit)(const std::byte* object, const base::StackRecord& site, double weight,
                                           void* argument),
                             void* argument);

// The chance that a block is sampled.
double sample_probability(size_t size, size_t rate);

}  // namespace tern::heap
