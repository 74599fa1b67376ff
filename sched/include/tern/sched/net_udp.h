// UDP sockets that block only the goroutine. Addresses, deadlines and contexts are as in net.h.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tern/sched/net.h"

namespace tern::net {

// An IP address and a port. It is cheap to copy and compare, and can be the key of a std::map.
class Endpoint {
 public:
  // "IP:PORT" or "[IPV6]:PORT".
  std::string text() const;
  uint16_t port() const { return port_; }

  auto operator<=>(const Endpoint&) const = default;

 private:
  friend struct sched::Address;

  std::array<uint8_t, 16> ip_{};  // IPv4 is mapped, so a peer compares equal whichever kind of socket heard it.
  uint32_t scope_ = 0;
  uint16_t port_ = 0;
};

// A name means its IPv4 address if it has one.
Result<Endpoint> resolve_udp(std::string_view address, const Context& context = {});

struct Datagram {
  size_t size = 0;         // The bytes in the buffer. A datagram may be empty.
  bool truncated = false;  // It was larger than the buffer, and the rest is lost.
  Endpoint from;
};

// Each call moves one whole datagram.
class UdpConn : public Socket {
 public:
  UdpConn() = default;
  explicit UdpConn(sched::Descriptor* descriptor) : Socket(descriptor) {}  // Not for users.

  Result<Datagram> read_from(sched::MutableBytes buffer, const Context& context = {}) const;
  Result<size_t> write_to(sched::ConstBytes data, const Endpoint& to, const Context& context = {}) const;
  // Resolves `address` each time.
  Result<size_t> write_to(sched::ConstBytes data, std::string_view address, const Context& context = {}) const;

  // A datagram that is larger than the buffer is lost, and gives std::errc::message_size.
  Result<size_t> read(sched::MutableBytes buffer, const Context& context = {}) const;
  // To the peer that was dialled.
  Result<size_t> write(sched::ConstBytes data, const Context& context = {}) const;

  // Empty unless it was dialled.
  std::string remote_address() const;
};

// Port 0 lets the kernel choose one.
Result<UdpConn> listen_udp(std::string_view address);

// A socket that hears only `address`. Nothing is sent, so if nobody listens there, a later call gets
// std::errc::connection_refused.
Result<UdpConn> dial_udp(std::string_view address, const Context& context = {});

}  // namespace tern::net
