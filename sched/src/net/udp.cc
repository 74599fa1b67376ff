#include <netinet/in.h>
#include <sys/socket.h>

#include "net/socket.h"
#include "tern/sched/net_udp.h"

namespace tern::net {
namespace {

using sched::Address;
using sched::Descriptor;
using sched::OwnedDescriptor;

Result<OwnedDescriptor> open_socket(const Address& address) {
  return sched::adopt(socket(address.family(), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

Result<UdpConn> listen_at(const Address& address) {
  Result<OwnedDescriptor> descriptor = open_socket(address);
  if (!descriptor) return descriptor.error();
  if (const std::error_code error = sched::bind_to((*descriptor)->fd(), address)) return error;
  return UdpConn(descriptor->release());
}

Result<UdpConn> dial_at(const Address& address) {
  Result<OwnedDescriptor> descriptor = open_socket(address);
  if (!descriptor) return descriptor.error();
  const int fd = (*descriptor)->fd();
  if (sched::without_blocking([&] { return connect(fd, address.raw(), address.length); }) != 0) {
    return sched::last_error();
  }
  return UdpConn(descriptor->release());
}

Result<std::vector<Address>> resolve_peer(std::string_view address, const Context& context) {
  return sched::resolve(address, sched::Transport::datagram, sched::Purpose::dial, context);
}

// Linux lets an IPv6 socket send to an IPv4 address as it stands.
Result<size_t> send_to(Descriptor* socket, std::string_view data, const sockaddr* to, socklen_t length,
                       const Context& context) {
  const Descriptor::Use use(socket);
  if (!use) return Error::closed;
  return sched::when_ready(*socket, Io::write, context, [&](uint32_t) {
    return sendto(socket->fd(), data.data(), data.size(), MSG_NOSIGNAL, to, length);
  });
}

}  // namespace

std::string Endpoint::text() const { return Address::of(*this).text(); }

Result<Endpoint> resolve_udp(std::string_view address, const Context& context) {
  const Result<std::vector<Address>> addresses = resolve_peer(address, context);
  if (!addresses) return addresses.error();
  return addresses->front().endpoint();
}

Result<Datagram> UdpConn::read_from(sched::MutableBytes buffer, const Context& context) const {
  Descriptor* const socket = descriptor();
  const Descriptor::Use use(socket);
  if (!use) return Error::closed;
  Address from;
  // MSG_TRUNC asks for the size that was sent.
  const Result<size_t> sent = sched::when_ready(*socket, Io::read, context, [&](uint32_t) {
    return recvfrom(socket->fd(), buffer.data(), buffer.size(), MSG_TRUNC, from.raw(), &from.length);
  });
  if (!sent) return sent.error();
  return Datagram{.size = std::min(*sent, buffer.size()), .truncated = *sent > buffer.size(), .from = from.endpoint()};
}

Result<size_t> UdpConn::read(sched::MutableBytes buffer, const Context& context) const {
  const Result<Datagram> datagram = read_from(buffer, context);
  if (!datagram) return datagram.error();
  if (datagram->truncated) return std::error_code(EMSGSIZE, std::system_category());
  return datagram->size;
}

Result<size_t> UdpConn::write_to(sched::ConstBytes data, const Endpoint& to, const Context& context) const {
  const Address address = Address::of(to);
  return send_to(descriptor(), data, address.raw(), address.length, context);
}

Result<size_t> UdpConn::write_to(sched::ConstBytes data, std::string_view address, const Context& context) const {
  const Result<Endpoint> to = resolve_udp(address, context);
  if (!to) return to.error();
  return write_to(data, *to, context);
}

Result<size_t> UdpConn::write(sched::ConstBytes data, const Context& context) const {
  return send_to(descriptor(), data, nullptr, 0, context);
}

std::string UdpConn::remote_address() const { return sched::name_of(descriptor(), getpeername); }

Result<UdpConn> listen_udp(std::string_view address) {
  return sched::listen_at_best(address, sched::Transport::datagram, listen_at);
}

Result<UdpConn> dial_udp(std::string_view address, const Context& context) {
  const Result<std::vector<Address>> addresses = resolve_peer(address, context);
  if (!addresses) return addresses.error();
  std::error_code first_error;
  for (const Address& candidate : *addresses) {
    Result<UdpConn> conn = dial_at(candidate);
    if (conn) return conn;
    if (!first_error) first_error = conn.error();
  }
  return first_error;
}

}  // namespace tern::net
