#pragma once

#include <optional>
#include <string>

#include "tern/support/address.h"
#include "tern/support/file.h"

namespace tern::support {

struct BoundSocket {
  Fd fd;            // Non-blocking, and not yet listening.
  Address address;  // Numeric, with the port that the kernel chose.
};

// Binds to one of the host's addresses. Throws Error, whose mend names `setting`.
BoundSocket bind_tcp(const Address& address, const std::string& setting);

// Numeric. Nothing unless `connection` is a TCP socket that is still connected.
std::optional<Address> peer_address(int connection);

}  // namespace tern::support
