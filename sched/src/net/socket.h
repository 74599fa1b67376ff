// What the calls on every kind of socket are made of.
#pragma once

#include <cerrno>
#include <memory>
#include <string>

#include "net/netpoll.h"
#include "net/socket_address.h"
#include "tern/base/no_preempt.h"

namespace tern::sched {

// For a call that never waits. libc's wrappers then only forward.
template <typename Call>
auto without_blocking(Call call) {
  const base::NoPreemptScope scope;
  return call();
}

// A goroutine whose socket is always ready never waits, and so gives way here.
void offer_yield();

// Repeats `call`, a system call that returns -1 on failure, until it does something other than block.
template <typename Call>
Result<size_t> when_ready(Descriptor& descriptor, net::Io io, const Context& context, Call call) {
  offer_yield();
  for (;;) {
    if (const std::error_code error = descriptor.obstacle(io, context)) return error;
    const uint32_t seen = descriptor.edges(io);
    if (io == net::Io::write || !descriptor.is_drained(seen)) {
      if (const ssize_t result = without_blocking([&] { return call(seen); }); result >= 0)
        return static_cast<size_t>(result);
      const std::error_code error = last_error();
      if (error.value() == EINTR) continue;
      if (error.value() != EAGAIN) return error;
    }
    descriptor.wait(io, seen, context);
  }
}

struct DestroyDescriptor {
  void operator()(Descriptor* descriptor) const { descriptor->destroy(); }
};
using OwnedDescriptor = std::unique_ptr<Descriptor, DestroyDescriptor>;

// `fd` is what a call has just returned, so if it is negative, errno says why.
Result<OwnedDescriptor> adopt(int fd, bool is_tcp = false);

void set_option(int fd, int level, int name, int value);

// An IPv6 wildcard takes IPv4 too, whatever net.ipv6.bindv6only says.
std::error_code bind_to(int fd, const Address& address);

// Calls `listen_at` with the best address for `text` whose family the machine has. A port that is taken is an error.
template <typename Socket>
Result<Socket> listen_at_best(std::string_view text, Transport transport, Result<Socket> (*listen_at)(const Address&)) {
  const Result<std::vector<Address>> addresses = resolve(text, transport, Purpose::listen, {});
  if (!addresses) return addresses.error();
  for (const Address& candidate : *addresses) {
    Result<Socket> socket = listen_at(candidate);
    const bool lacks_family = socket.error().value() == EAFNOSUPPORT || socket.error().value() == EADDRNOTAVAIL;
    if (!lacks_family || &candidate == &addresses->back()) return socket;
  }
  return Error::no_such_host;
}

// `query` is getsockname or getpeername. Empty if that fails, or the descriptor is null or closed.
std::string name_of(Descriptor* descriptor, int (*query)(int, sockaddr*, socklen_t*));

}  // namespace tern::sched
