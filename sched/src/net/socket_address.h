// Socket addresses, from text and back.
#pragma once

#include <sys/socket.h>

#include <string>
#include <string_view>
#include <vector>

#include "tern/sched/context.h"
#include "tern/sched/errno.h"
#include "tern/sched/net_udp.h"
#include "tern/sched/result.h"

namespace tern::sched {

struct Address {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;

  int family() const { return storage.ss_family; }
  sockaddr* raw() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&storage); }

  // The IP address alone.
  std::string host() const;
  // In the form that resolve() reads.
  std::string text() const;

  // For the IP families only.
  static Address of(const net::Endpoint& endpoint);
  net::Endpoint endpoint() const;
};

enum class Transport : uint8_t { stream, datagram };
enum class Purpose : uint8_t { listen, dial };

// At least one address, best first.
Result<std::vector<Address>> resolve(std::string_view text, Transport transport, Purpose purpose,
                                     const Context& context);

inline std::error_code last_error() { return {errno, std::system_category()}; }

}  // namespace tern::sched
