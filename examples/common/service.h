// What the example servers share: the command line, the accept loop and a graceful stop.
#pragma once

#include <tern/tern.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <string>

namespace service {

// SIGTERM or SIGINT cancels `draining`: finish what is under way, and wait for nothing new. Five seconds later,
// `aborted` follows.
struct Shutdown {
  tern::Context draining;
  tern::Context aborted;
};

using Handler = std::function<void(const tern::net::Conn&, const Shutdown&)>;

// Listens on `address`, or where --listen says, and runs `handler` on a goroutine for each connection. Once a signal
// has come and the handlers have returned, it returns the exit status.
int serve(int argc, char** argv, std::string address, const Handler& handler);

// Closing a socket with unread input resets it, and the peer may lose the last reply. This lets that reply arrive.
void linger(const tern::net::Conn& conn, const Shutdown& shutdown);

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
