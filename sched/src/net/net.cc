#include "tern/sched/net.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstring>

#include "net/socket.h"
#include "tern/base/fatal.h"

namespace tern::net {
namespace {

using sched::Address;
using sched::adopt;
using sched::Descriptor;
using sched::last_error;
using sched::OwnedDescriptor;
using sched::set_option;
using sched::when_ready;
using sched::without_blocking;

// For what no event announces. Guesses: prompt at first, and cheap if it lasts.
constexpr base::Nanos kFirstBackoff = base::kMillisecond, kLongestBackoff = 100 * base::kMillisecond;

// Accepted sockets inherit these from their listener. The keep-alive times are Go's.
void set_tcp_options(int fd) {
  constexpr int kKeepAliveSeconds = 15;
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveSeconds);
  set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveSeconds);
}

int open_socket(const Address& address) {
  const int fd = socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd >= 0 && address.family() != AF_UNIX) set_tcp_options(fd);
  return fd;
}

bool is_shortage(std::error_code error) {
  const int value = error.value();
  return error.category() == std::system_category() &&
         (value == EMFILE || value == ENFILE || value == ENOBUFS || value == ENOMEM);
}

// accept(2) passes on the errors of a connection that broke while it was queued.
bool is_peers_failure(std::error_code error) {
  constexpr int kErrors[] = {ECONNABORTED, ECONNRESET, EPROTO, ENETDOWN, ENETUNREACH, EHOSTDOWN, EHOSTUNREACH, ENONET};
  return error.category() == std::system_category() && std::ranges::find(kErrors, error.value()) != std::end(kErrors);
}

void warn_of_shortage(std::error_code error) {
  constexpr base::Nanos kInterval = 10 * base::kSecond;  // A shortage that lasts must not flood the log.
  static std::atomic<base::Nanos> next_warning{0};
  base::Nanos due = next_warning;
  if (base::now() < due || !next_warning.compare_exchange_strong(due, base::now() + kInterval)) return;
  base::print("tern: accept: %s. New connections wait until that clears (see ulimit -n)\n", error.message().c_str());
}

Result<Listener> listen_at(const Address& address) {
  const bool is_tcp = address.family() != AF_UNIX;
  Result<OwnedDescriptor> descriptor = adopt(open_socket(address), is_tcp);
  if (!descriptor) return descriptor.error();
  const int fd = (*descriptor)->fd();
  if (is_tcp) set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  if (const std::error_code error = sched::bind_to(fd, address)) return error;
  (*descriptor)->owns_path = !is_tcp && reinterpret_cast<const sockaddr_un&>(address.storage).sun_path[0] != '\0';
  if (::listen(fd, INT_MAX) != 0) return last_error();  // The kernel caps it at net.core.somaxconn.
  return Listener(descriptor->release());
}

std::error_code finish_connecting(Descriptor& descriptor, const Context& context) {
  for (;;) {
    const uint32_t seen = descriptor.edges(Io::write);
    int error = 0;
    socklen_t size = sizeof error;
    if (getsockopt(descriptor.fd(), SOL_SOCKET, SO_ERROR, &error, &size) != 0) return last_error();
    if (error != 0) return {error, std::system_category()};
    // A wake-up may be spurious, and then there is no error either.
    if (Address peer; getpeername(descriptor.fd(), peer.raw(), &peer.length) == 0) return {};
    if (const std::error_code obstacle = descriptor.obstacle(Io::write, context)) return obstacle;
    descriptor.wait(Io::write, seen, context);
  }
}

// If nothing listens on a local port, the kernel may pick that very port as the source. The socket then answers its own
// SYN, and reads what it writes.
bool is_connected_to_itself(int fd) {
  Address local;
  Address peer;
  return getsockname(fd, local.raw(), &local.length) == 0 && getpeername(fd, peer.raw(), &peer.length) == 0 &&
         local.length == peer.length && std::memcmp(local.raw(), peer.raw(), local.length) == 0;
}

// Closing the socket then leaves nothing in TIME_WAIT, which would keep a server from binding the port.
void reset_on_close(int fd) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

Result<Conn> dial_at(const Address& address, const Context& context, base::Nanos deadline) {
  if (const std::error_code error = context.err()) return error;
  const int fd = open_socket(address);
  if (fd < 0) return last_error();
  // Before the poller knows it: an unconnected socket looks hung up.
  const auto connect = [&] {
    return without_blocking([&] { return ::connect(fd, address.raw(), address.length); }) == 0 ? std::error_code()
                                                                                               : last_error();
  };
  std::error_code error = connect();
  Result<OwnedDescriptor> adopted = adopt(fd, address.family() != AF_UNIX);
  if (!adopted) return adopted.error();
  Descriptor& descriptor = **adopted;
  descriptor.set_deadline(Io::write, deadline);
  // A unix listener's queue is full, and no event will say when it has room.
  for (base::Nanos delay = kFirstBackoff; !descriptor.is_tcp && error.value() == EAGAIN;
       delay = std::min(2 * delay, kLongestBackoff)) {
    descriptor.pause(base::now() + delay, context);
    if (context.err()) return context.err();
    error = connect();
  }
  if (error.value() == EINPROGRESS || error.value() == EINTR) error = finish_connecting(descriptor, context);
  if (error) return error;
  // Go dials again. But the kernel picks no port that has a listener, so the answer is known.
  if (descriptor.is_tcp && is_connected_to_itself(fd)) {
    reset_on_close(fd);
    return std::error_code(ECONNREFUSED, std::system_category());
  }
  descriptor.set_deadline(Io::write, base::kForever);
  return Conn(adopted->release());
}

// An address that does not answer must leave time for the rest.
base::Nanos attempt_deadline(const Context& context, size_t addresses_left) {
  // Go's delay before it tries another family, and time for a lost SYN to be sent twice more.
  constexpr base::Nanos kShortest = 300 * base::kMillisecond, kLongest = 5 * base::kSecond;
  if (addresses_left == 1) return base::kForever;
  const std::optional<Time> deadline = context.deadline();
  const base::Nanos share =
      deadline ? (*deadline - Clock::now()).count() / static_cast<base::Nanos>(addresses_left) : kLongest;
  return base::now() + std::clamp(share, kShortest, kLongest);
}

}  // namespace

Result<size_t> Conn::read(std::span<char> buffer, const Context& context) const {
  Descriptor* const socket = descriptor();
  const Descriptor::Use use(socket);
  if (!use) return Error::closed;
  if (buffer.empty()) return size_t{0};
  return when_ready(*socket, Io::read, context, [&](uint32_t seen) { return socket->read_now(buffer, seen); });
}

Result<size_t> Conn::write(std::string_view text, const Context& context) const {
  Descriptor* const socket = descriptor();
  const Descriptor::Use use(socket);
  if (!use) return Error::closed;
  const Descriptor::WriteTurn turn(*socket, context);
  if (!turn) return context.err();
  for (std::string_view rest = text; !rest.empty();) {
    const Result<size_t> sent = when_ready(*socket, Io::write, context, [&](uint32_t) {
      return send(socket->fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
    });
    if (!sent) return sent;
    rest.remove_prefix(*sent);
  }
  return text.size();
}

Result<void> Conn::close_write() const {
  const Descriptor::Use use(descriptor());
  if (!use) return Error::closed;
  return shutdown(descriptor()->fd(), SHUT_WR) == 0 ? std::error_code() : last_error();
}

std::string Conn::remote_address() const { return sched::name_of(descriptor(), getpeername); }
std::string Listener::address() const { return local_address(); }

Result<Conn> Listener::accept(const Context& context) const {
  Descriptor* const socket = descriptor();
  const Descriptor::Use use(socket);
  if (!use) return Error::closed;
  for (base::Nanos delay = kFirstBackoff;;) {
    const Result<size_t> fd = when_ready(*socket, Io::read, context, [&](uint32_t) {
      return accept4(socket->fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    });
    if (fd) {
      Result<OwnedDescriptor> accepted = adopt(static_cast<int>(*fd), socket->is_tcp);
      if (!accepted) return accepted.error();
      return Conn(accepted->release());
    }
    if (is_shortage(fd.error())) {
      warn_of_shortage(fd.error());
      socket->pause(base::now() + delay, context);
      delay = std::min(2 * delay, kLongestBackoff);
    } else if (!is_peers_failure(fd.error())) {
      return fd.error();
    }
  }
}

Result<Listener> listen(std::string_view address) {
  return sched::listen_at_best(address, sched::Transport::stream, listen_at);
}

Result<Conn> dial(std::string_view address, const Context& context) {
  const Result<std::vector<Address>> addresses =
      sched::resolve(address, sched::Transport::stream, sched::Purpose::dial, context);
  if (!addresses) return addresses.error();
  std::error_code first_error;
  size_t left = addresses->size();
  for (const Address& candidate : *addresses) {
    Result<Conn> conn = dial_at(candidate, context, attempt_deadline(context, left--));
    if (conn || context.err()) return conn;
    if (!first_error) first_error = conn.error();
  }
  return first_error;
}

}  // namespace tern::net
