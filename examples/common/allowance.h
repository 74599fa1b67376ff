#pragma once

#include <atomic>
#include <cstddef>

namespace service {

// A connection's share of the memory that all large requests may take at once, so that many of them together cannot
// exhaust it. Small requests never count.
class Allowance {
 public:
  Allowance() = default;
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance() { (void)resize(0); }

  // Returns false, and changes nothing, if there is not that much to spare.
  [[nodiscard]] bool resize(size_t bytes) {
    const size_t counted = bytes > kSmall ? bytes : 0;
    if (counted == held_) return true;
    size_t total = in_use.load();
    do {
      if (total - held_ + counted > kTotal) return false;
    } while (!in_use.compare_exchange_weak(total, total - held_ + counted));
    held_ = counted;
    return true;
  }

 private:
  static constexpr size_t kSmall = 64 << 10;
  static constexpr size_t kTotal = 64 << 20;
  static inline std::atomic<size_t> in_use{0};

  size_t held_ = 0;
};

}  // namespace service
