#include "common/allowance.h"

#include <map>
#include <mutex>

namespace service {
namespace {

using namespace std::chrono_literals;

constexpr size_t kTotal = 64 << 20;
constexpr auto kPatience = 2s;  // Longer than TCP takes to resend a lost packet.

tern::Mutex mutex;
std::map<const Allowance*, size_t> shares;  // Without the connections that were closed, which are about to free theirs.
size_t in_use = 0;

}  // namespace

bool Allowance::resize_slow(size_t bytes) {
  const std::lock_guard lock(mutex);
  if (held_ > 0 && !shares.contains(this)) return bytes == 0;

  const tern::Time now = tern::Clock::now();
  const auto fits = [&] { return in_use - held_ + bytes <= kTotal; };
  for (auto next = shares.begin(); next != shares.end() && !fits();) {
    const auto share = next++;
    const auto [other, size] = *share;
    if (other == this || now - other->progressed_.load() < kPatience) continue;
    other->conn_.close();
    in_use -= size;
    shares.erase(share);
  }
  if (!fits()) return false;

  if (held_ == 0) progressed_ = now;
  if (bytes > 0) {
    shares[this] = bytes;
  } else {
    shares.erase(this);
  }
  in_use = in_use - held_ + bytes;
  held_ = bytes;
  return true;
}

}  // namespace service
