#pragma once

#include <tern/tern.h>

#include <atomic>
#include <cstddef>

namespace service {

// A connection's share of the memory that all large requests may take at once, so that many of them together cannot
// exhaust it. Small requests never count.
//
// A client that stops sending or reading must not keep its share from the others. So when there is too little left,
// connections that have not moved 64 KiB in the last two seconds are closed to make room.
class Allowance {
 public:
  explicit Allowance(const tern::net::Conn& conn) : conn_(conn) {}
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance() { (void)resize(0); }

  // Returns false, and changes nothing, if there is not that much to spare.
  [[nodiscard]] bool resize(size_t bytes) {
    const size_t counted = bytes > kSmall ? bytes : 0;
    return counted == held_ || resize_slow(counted);
  }

  // To be called with the size of each read and write.
  void note_progress(size_t bytes) {
    if (held_ == 0 || (moved_ += bytes) < kSmall) return;
    moved_ = 0;
    progressed_ = tern::Clock::now();
  }

 private:
  static constexpr size_t kSmall = 64 << 10;

  bool resize_slow(size_t bytes);

  const tern::net::Conn& conn_;
  size_t held_ = 0;
  size_t moved_ = 0;  // Since `progressed_`.
  std::atomic<tern::Time> progressed_;
};

}  // namespace service
