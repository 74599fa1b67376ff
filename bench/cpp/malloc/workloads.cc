// Work for any malloc. Each block is written when it is allocated and read before it is freed.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "workload.h"

namespace bench {
namespace {

using Block = uint64_t*;
constexpr int64_t kOsPage = 4096;

// Writes the first word and the last byte. `size` is at least 8.
inline Block get(int64_t size, uint64_t value) {
  auto* block = static_cast<Block>(malloc(size));
  reinterpret_cast<char*>(block)[size - 1] = 1;
  *block = value;
  asm volatile("" : "+r"(block) : : "memory");  // Or the compiler drops the allocation.
  return block;
}

// Also writes to each page, as a program that uses its memory does.
inline Block get_and_use(int64_t size, uint64_t value) {
  Block block = get(size, value);
  for (int64_t at = kOsPage; at < size; at += kOsPage) reinterpret_cast<char*>(block)[at] = 1;
  return block;
}

inline uint64_t put(Block block) {
  const uint64_t value = *block;
  free(block);
  return value;
}

// From 8 bytes to `max`, a power of two. Half the draws are up to 64 bytes, a quarter up to 128, and so on.
int64_t skewed_size(Random& random, int64_t max) {
  const uint64_t bits = random.next();
  const int64_t limit = std::min(int64_t{64} << __builtin_ctzll(bits | 1 << 30), max);
  return 8 + static_cast<int64_t>((bits >> 32) * (limit - 7) >> 32);
}

// Threads draw the same numbers, out of step.
Random random_for(int64_t thread) {
  Random random;
  for (int64_t i = 0; i < thread; ++i) random.next();
  return random;
}

template <typename Body>
uint64_t in_threads(int64_t count, Body body) {
  std::atomic<uint64_t> sum = 0;
  std::vector<std::jthread> threads;
  for (int64_t i = 1; i < count; ++i) threads.emplace_back([&, i] { sum += body(i); });
  sum += body(0);
  threads.clear();
  return sum;
}

uint64_t pairs(Arguments arguments) {
  const int64_t size = arguments[0], count = arguments[1];
  uint64_t sum = 0;
  const Timed timed;
  for (int64_t i = 0; i < count; ++i) sum += put(get(size, i));
  return sum;
}

uint64_t batches(Arguments arguments) {
  const int64_t size = arguments[0], rounds = arguments[2];
  std::vector<Block> blocks(arguments[1]);
  uint64_t sum = 0;
  const Timed timed;
  for (int64_t round = 0; round < rounds; ++round) {
    for (Block& block : blocks) block = get_and_use(size, round);
    for (Block block : blocks) sum += put(block);
  }
  return sum;
}

// Replaces blocks at random, so that lifetimes are exponential.
template <typename Size>
uint64_t churn(std::vector<Block>& blocks, Random& random, int64_t count, Size size) {
  uint64_t sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    Block& block = blocks[random.below(std::ssize(blocks))];
    if (block != nullptr) sum += put(block);
    block = get_and_use(size(), i);
  }
  return sum;
}

uint64_t drain(std::vector<Block>& blocks) {
  uint64_t sum = 0;
  for (Block block : blocks) sum += block != nullptr ? put(block) : 0;
  blocks.clear();
  return sum;
}

uint64_t random_skewed(Arguments arguments) {
  const Timed timed;
  return in_threads(arguments[3], [&](int64_t thread) {
    Random random = random_for(thread);
    std::vector<Block> blocks(arguments[1]);
    const uint64_t sum = churn(blocks, random, arguments[2], [&] { return skewed_size(random, arguments[0]); });
    return sum + drain(blocks);
  });
}

uint64_t random_uniform(Arguments arguments) {
  Random random;
  std::vector<Block> blocks(arguments[1]);
  const Timed timed;
  const uint64_t sum = churn(blocks, random, arguments[2], [&] { return 8 + random.below(arguments[0]); });
  return sum + drain(blocks);
}

// Buffers of random sizes, which make_unique fills with zeros, replace each other.
uint64_t zeroed(Arguments arguments) {
  Random random;
  std::vector<std::unique_ptr<char[]>> buffers(arguments[2]);
  uint64_t sum = 0;
  const Timed timed;
  for (int64_t i = 0; i < arguments[3]; ++i) {
    const int64_t size = arguments[0] + random.below(arguments[1] - arguments[0]);
    std::unique_ptr<char[]>& buffer = buffers[random.below(arguments[2])];
    buffer = std::make_unique<char[]>(size);
    sum += size + buffer[random.below(size)];
  }
  return sum;
}

// One thread allocates and another frees. Blocks cross in parcels, so that the queue costs little.
uint64_t producer_consumer(Arguments arguments) {
  constexpr int64_t kParcels = 16;
  const int64_t max = arguments[0], parcels = arguments[1];
  std::vector<std::array<Block, 256>> ring(kParcels);
  alignas(128) std::atomic<int64_t> produced = 0;
  alignas(128) std::atomic<int64_t> consumed = 0;
  const Timed timed;
  return in_threads(2, [&](int64_t thread) {
    Random random;
    uint64_t sum = 0;
    for (int64_t i = 0; i < parcels; ++i) {
      if (thread == 0) {
        while (i - consumed.load(std::memory_order_acquire) == kParcels) std::this_thread::yield();
        for (Block& block : ring[i % kParcels]) block = get(skewed_size(random, max), i);
        produced.store(i + 1, std::memory_order_release);
      } else {
        while (produced.load(std::memory_order_acquire) == i) std::this_thread::yield();
        for (Block block : ring[i % kParcels]) sum += put(block);
        consumed.store(i + 1, std::memory_order_release);
      }
    }
    return sum;
  });
}

// After Larson and Krishnan: each thread works a while on the blocks of the one before it, and exits.
uint64_t server(Arguments arguments) {
  const Timed timed;
  return in_threads(2, [&](int64_t line) {
    Random random = random_for(line);
    std::vector<Block> blocks(arguments[0]);
    uint64_t sum = 0;
    for (int64_t generation = 0; generation < arguments[2]; ++generation) {
      std::thread([&] { sum += churn(blocks, random, arguments[1], [&] { return 8 + random.below(1000); }); }).join();
    }
    return sum + drain(blocks);
  });
}

// Buffers grow in turn, by appending.
uint64_t grow(Arguments arguments) {
  const int64_t step = arguments[1], final_size = arguments[2];
  uint64_t sum = 0;
  const Timed timed;
  for (int64_t round = 0; round < arguments[3]; ++round) {
    std::vector<Block> buffers(arguments[0]);
    for (int64_t size = 0; size < final_size; size += step) {
      for (Block& buffer : buffers) {
        buffer = static_cast<Block>(realloc(buffer, size + step));
        memset(reinterpret_cast<char*>(buffer) + size, static_cast<int>(round), step);
      }
    }
    sum += drain(buffers);
  }
  return sum;
}

uint64_t containers(Arguments arguments) {
  Random random;
  uint64_t sum = 0;
  const Timed timed;
  for (int64_t round = 0; round < arguments[1]; ++round) {
    std::map<int64_t, std::string> names;
    std::unordered_map<int64_t, std::vector<int64_t>> groups;
    std::list<std::string> log;
    for (int64_t i = 0; i < arguments[0]; ++i) {
      log.push_back(names[i] = std::string(16 + random.below(100), 'x'));
      groups[random.below(arguments[0] / 4 + 1)].push_back(i);
      if (i % 3 == 2) log.pop_front();
    }
    const auto copy = names;
    sum += copy.rbegin()->second.size() + groups.size() + log.size();
  }
  return sum;
}

// Each phase fills the same number of bytes with blocks of twice the size, and leaves a few of them behind.
uint64_t fragment(Arguments arguments) {
  constexpr int64_t kSurvivorShare = 50;
  Random random;
  std::vector<Block> survivors;
  std::vector<Block> blocks;
  uint64_t sum = 0;
  const Timed timed;
  for (int64_t round = 0; round < arguments[1]; ++round) {
    for (int64_t size = 32; size <= 64 << 10; size *= 2) {
      for (int64_t bytes = 0; bytes < arguments[0]; bytes += size) {
        (random.below(kSurvivorShare) == 0 ? survivors : blocks)
            .push_back(get_and_use(size - random.below(size / 2), bytes));
      }
      sum += drain(blocks);
    }
    sum += drain(survivors);
  }
  return sum;
}

const Register workloads{
    {"pairs", "size count", pairs},
    {"batches", "size blocks rounds", batches},
    {"random-skewed", "max_size blocks count threads", random_skewed},
    {"random-uniform", "max_size blocks count", random_uniform},
    {"zeroed", "min_size max_size blocks count", zeroed},
    {"producer-consumer", "max_size parcels", producer_consumer},
    {"server", "blocks count generations", server},
    {"grow", "buffers step size rounds", grow},
    {"containers", "elements rounds", containers},
    {"fragment", "bytes rounds", fragment},
};

}  // namespace
}  // namespace bench
