// Lets a handshake's signal be sent again, without the risk that a spare one reaches the thread once it is safe.
//
// A signal can go unheard: gVisor does not wake a thread for one that came during vfork. So each carries a ticket, and
// only the newest counts. They queue in order, so when the handler has redeemed that, no other is on its way.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

#include "tern/base/internal/os.h"

namespace tern::base {

class SignalTicket {
 public:
  // For a first signal. It also makes every earlier ticket void.
  uint32_t issue() {
    patience_ = kFirstPatience;
    return word_ = (word_ | kSent) + 1;
  }

  // For another signal, if the last has been on its way for long. The wait doubles, since unheard ones pile up.
  std::optional<uint32_t> reissue_if_overdue() {
    uint32_t word = word_;
    if ((word & kSent) == 0 || now() < due_ || !word_.compare_exchange_strong(word, word + 1)) return std::nullopt;
    patience_ = std::min(2 * patience_, kMostPatience);
    return word + 1;
  }

  // Until then it cannot be replaced, or its signal might be the last to arrive.
  void note_sent(uint32_t ticket) {
    due_ = now() + patience_;
    word_.compare_exchange_strong(ticket, ticket | kSent);
  }

  // By the handler.
  bool redeem(uint32_t ticket) {
    uint32_t unsent = ticket;
    uint32_t sent = ticket | kSent;
    return word_.compare_exchange_strong(unsent, ticket + 2) || word_.compare_exchange_strong(sent, ticket + 2);
  }

 private:
  static constexpr uint32_t kSent = 1;                        // Tickets are even.
  static constexpr Nanos kFirstPatience = 20 * kMillisecond;  // A few of the kernel's time slices.
  static constexpr Nanos kMostPatience = kSecond;

  std::atomic<uint32_t> word_{0};
  std::atomic<Nanos> patience_{kFirstPatience};
  std::atomic<Nanos> due_{0};
};

}  // namespace tern::base
