#include "tern/support/socket.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>

#include "tern/support/error.h"

namespace tern::support {
namespace {

// `ask` is getsockname or getpeername.
std::optional<Address> address_by(int (*ask)(int, sockaddr*, socklen_t*), int fd) {
  sockaddr_storage storage{};
  auto* name = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  constexpr int kNumeric = NI_NUMERICHOST | NI_NUMERICSERV;
  if (ask(fd, name, &size) != 0 || storage.ss_family == AF_UNIX ||
      getnameinfo(name, size, host.data(), host.size(), port.data(), port.size(), kNumeric) != 0) {
    return std::nullopt;
  }
  return Address{.path = {}, .host = host.data(), .port = static_cast<uint16_t>(std::stoi(port.data()))};
}

}  // namespace

BoundSocket bind_tcp(const Address& address, const std::string& setting) {
  const std::string action = "cannot listen on " + address.text();
  const std::string mend = "choose another address with " + setting;
  std::string host = address.host;
  if (host.empty()) host = "0.0.0.0";
  if (host == "localhost") host = "127.0.0.1";  // It counts as loopback, so no resolver gets a say.

  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(address.port).c_str(), &hints, &found); error != 0) {
    throw Error(action + ": " + gai_strerror(error) + "; " + mend, std::errc::address_not_available);
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);

  Fd fd(socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int off = 0;  // "::" takes IPv4 too, whatever net.ipv6.bindv6only says.
  if (fd && found->ai_family == AF_INET6) setsockopt(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  const int on = 1;  // A restart must not wait for the old connections to time out.
  if (!fd || setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(fd.get(), found->ai_addr, found->ai_addrlen) != 0) {
    throw Error::from_errno(errno, action, mend);
  }
  Address bound = address_by(getsockname, fd.get()).value_or(address);
  return {std::move(fd), std::move(bound)};
}

std::optional<Address> peer_address(int connection) { return address_by(getpeername, connection); }

}  // namespace tern::support
