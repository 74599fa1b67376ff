// What the tests of the containers share.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

#include "tern/gc/control.h"
#include "tern/gc/make.h"
#include "tern/gc/string.h"
#include "tern/gc/weak.h"

namespace tern::container_test {

// Runs one cycle after another for as long as it lives.
class ConstantCollection {
 public:
  // Whether a test has seen enough cycles to stop.
  bool has_cycled() const { return cycles_ >= 20; }

 private:
  std::atomic<int> cycles_{0};
  std::jthread thread_{[this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++cycles_) collect();
  }};
};

class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}
  int below(size_t bound) { return static_cast<int>(engine_() % bound); }

 private:
  std::minstd_rand engine_;
};

// Counts its instances, and throws from the copy or move that `fuse` counts down to.
struct Fragile {
  static inline std::atomic<int> alive{0};
  static inline int fuse = -1;

  explicit Fragile(int from = 0) : value(from) { ++alive; }
  Fragile(const Fragile& other) : value(other.value) {
    if (fuse >= 0 && fuse-- == 0) throw std::runtime_error("fuse");
    ++alive;
  }
  Fragile& operator=(const Fragile&) = default;
  ~Fragile() { --alive; }
  bool operator==(const Fragile&) const = default;

  int value;
};

struct alignas(256) Aligned {
  bool operator==(const Aligned&) const = default;

  Ptr<int> value;
};

// Makes an element of any tested type from the number that stands for it in a model.
template <typename T>
T element(int number) {
  if constexpr (std::is_same_v<T, Ptr<int>>) {
    return make<int>(number);
  } else if constexpr (std::is_same_v<T, Aligned>) {
    return {make<int>(number)};
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, String>) {
    return T(std::to_string(number) + std::string(number % 40, ' '));
  } else {
    return T(number);
  }
}

inline int number_of(int value) { return value; }
inline int number_of(const Ptr<int>& value) { return *value; }
inline int number_of(std::string_view value) { return std::stoi(std::string(value)); }
inline int number_of(const Fragile& value) { return value.value; }
inline int number_of(const Aligned& value) {
  EXPECT_EQ(reinterpret_cast<uintptr_t>(&value) % alignof(Aligned), 0U);
  return *value.value;
}

template <typename Range>
std::vector<int> numbers_of(const Range& range) {
  std::vector<int> numbers;
  for (const auto& value : range) numbers.push_back(number_of(value));
  return numbers;
}

// Tells which of the objects that it made are still alive.
class Watcher {
 public:
  template <typename T, typename... Args>
  Ptr<T> make(Args&&... args) {
    Ptr<T> object = tern::make<T>(std::forward<Args>(args)...);
    watch(object.get());
    return object;
  }
  void watch(const void* address) { watched_.emplace_back(Ptr<const void>(address)); }

  // Runs `work` on a thread of its own, so that it leaves no stale pointer on a stack.
  template <typename Work>
  static void apart(Work work) {
    std::thread(work).join();
  }

  int alive() const {
    int count = 0;
    apart([&] { count = std::ranges::count_if(watched_, [](const auto& weak) { return !weak.expired(); }); });
    return count;
  }
  int alive_after_a_cycle() const {
    collect();
    return alive();
  }

 private:
  std::vector<Weak<const void>> watched_;
};

// Runs `attempt` with each copy in turn throwing, then `check`, until an attempt gets through.
template <typename Attempt, typename Check>
void fail_each_copy(Attempt attempt, Check check) {
  for (int fuse = 0;; ++fuse) {
    const int alive = Fragile::alive;
    Fragile::fuse = fuse;
    try {
      attempt();
      Fragile::fuse = -1;
      EXPECT_GT(fuse, 0);
      return;
    } catch (const std::runtime_error&) {
      EXPECT_EQ(Fragile::alive, alive);
      check();
    }
  }
}

}  // namespace tern::container_test
