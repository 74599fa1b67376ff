#include "core/run_queue.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <thread>
#include <utility>
#include <vector>

namespace tern::sched {
namespace {

TEST(RunQueue, IsABoundedDequeWithOneSlotInFront) {
  constexpr uint32_t kCapacity = 8;
  using Queue = RunQueue<int, kCapacity>;
  Queue queue;
  std::deque<int*> ring;
  int* next = nullptr;
  const auto pop_oldest = [&] {
    int* const oldest = ring.empty() ? nullptr : ring.front();
    if (oldest != nullptr) ring.pop_front();
    return oldest;
  };
  std::minstd_rand random(1);
  for (int& item : std::vector<int>(20'000)) {
    if (const auto choice = random() % 16; choice == 0) {
      std::array<int*, Queue::kHalf> taken{};
      const uint32_t count = queue.take_half(taken);
      ASSERT_EQ(count, (ring.size() + 1) / 2);
      for (uint32_t i = 0; i < count; ++i) ASSERT_EQ(taken[i], pop_oldest());
    } else if (choice == 1) {
      ASSERT_EQ(queue.take_next(), std::exchange(next, nullptr));
    } else if (choice < 4) {
      ASSERT_EQ(queue.pop_oldest(), pop_oldest());
    } else if (choice < 7) {
      ASSERT_EQ(queue.pop(), next != nullptr ? std::exchange(next, nullptr) : pop_oldest());
    } else if (choice < 9) {
      ASSERT_EQ(queue.swap_next(item), std::exchange(next, &item));
    } else {
      ASSERT_EQ(queue.try_push(item), ring.size() < kCapacity);
      if (ring.size() < kCapacity) ring.push_back(&item);
    }
    ASSERT_EQ(queue.size(), ring.size());
    ASSERT_EQ(queue.empty(), ring.empty() && next == nullptr);
  }
}

TEST(RunQueue, GivesEachItemToOneTaker) {
  using Queue = RunQueue<std::atomic<int>, 8>;
  Queue queue;
  std::vector<std::atomic<int>> items(500'000);
  const auto take = [](std::atomic<int>* item) {
    if (item != nullptr) ++*item;
    return item != nullptr;
  };
  {
    const auto steal = [&](const std::stop_token& stop) {
      for (std::array<std::atomic<int>*, Queue::kHalf> taken; !stop.stop_requested(); take(queue.take_next())) {
        std::for_each_n(taken.begin(), queue.take_half(taken), take);
      }
    };
    const std::jthread thieves[] = {std::jthread(steal), std::jthread(steal)};
    std::minstd_rand random(1);
    for (std::atomic<int>& item : items) {
      std::atomic<int>* const last = random() % 2 == 0 ? queue.swap_next(item) : &item;
      while (last != nullptr && !queue.try_push(*last)) take(queue.pop_oldest());
      if (random() % 3 == 0) take(queue.pop());
    }
  }
  while (take(queue.pop())) {
  }
  EXPECT_EQ(std::count(items.begin(), items.end(), 1), items.size());
}

}  // namespace
}  // namespace tern::sched
