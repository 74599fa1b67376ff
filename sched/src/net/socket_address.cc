#include "net/socket_address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <memory>

#include "tern/base/fields.h"
#include "tern/sched/goroutine.h"
#include "tern/sched/net.h"
#include "tern/sched/select.h"

namespace tern::sched {
namespace {

using Addresses = Result<std::vector<Address>>;

constexpr std::string_view kUnixPrefix = "unix:";
constexpr size_t kPathOffset = offsetof(sockaddr_un, sun_path);

Addresses unix_address(std::string_view path) {
  if (path.starts_with("///")) path.remove_prefix(2);  // unix:///path, as gRPC and Docker write it.
  if (path.empty()) return Error::bad_address;
  Address address;
  auto& un = reinterpret_cast<sockaddr_un&>(address.storage);
  if (path.size() >= sizeof un.sun_path) return std::make_error_code(std::errc::filename_too_long);
  un.sun_family = AF_UNIX;
  path.copy(un.sun_path, path.size());
  if (path.starts_with('@')) un.sun_path[0] = '\0';
  address.length = static_cast<socklen_t>(kPathOffset + path.size());
  return std::vector{address};
}

Addresses ask_resolver(const std::string& host, const std::string& port, Transport transport, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = transport == Transport::stream ? SOCK_STREAM : SOCK_DGRAM;
  addrinfo* list = nullptr;
  errno = 0;
  const int status = getaddrinfo(host.empty() ? nullptr : host.c_str(), port.c_str(), &hints, &list);
  // A resolver that cannot open its files may say that there is no such host.
  if (status != 0 && (errno == EMFILE || errno == ENFILE || (status == EAI_SYSTEM && errno != 0))) return last_error();
  if (status == EAI_MEMORY) return std::make_error_code(std::errc::not_enough_memory);
  if (status == EAI_SERVICE) return Error::bad_port;
  if (status == EAI_NONAME || status == EAI_NODATA) return Error::no_such_host;
  if (status != 0) return Error::lookup_failed;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(list, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    Address& address = addresses.emplace_back();
    address.length = entry->ai_addrlen;
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
  }
  return addresses;
}

std::error_code lack_of_descriptors() {
  const int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return errno == EMFILE || errno == ENFILE ? last_error() : std::error_code();
  ::close(probe);
  return {};
}

// The resolver cannot be interrupted, so a cancelled lookup finishes on its own goroutine.
Addresses look_up(const std::string& host, const std::string& port, Transport transport, int flags,
                  const Context& context) {
  if (const std::error_code error = context.err()) return error;
  if (Addresses numeric = ask_resolver(host, port, transport, flags | AI_NUMERICHOST | AI_NUMERICSERV)) return numeric;
  constexpr size_t kMaxLookups = 256;  // Each takes a thread and a descriptor.
  static const Chan<Unit> slots(kMaxLookups);
  if (select(on_send(slots, Unit{}), on_recv(context.done())) == 1) return context.err();
  const Chan<Addresses> answer(1);
  go({.name = "name lookup", .inherits = false}, [=] {
    answer.send(blocking([&]() -> Addresses {
      // Before 2.33, glibc never again tries to load a resolver's module that it once had no descriptor for.
      if (const std::error_code error = lack_of_descriptors()) return error;
      return ask_resolver(host, port, transport, flags);
    }));
    slots.recv();
  });
  Addresses result = Error::canceled;
  select(on_recv(answer, [&](std::optional<Addresses> found) { result = std::move(found).value(); }),
         on_recv(context.done(), [&] { result = context.err(); }));
  return result;
}

// A number in range, or what may be a service's name.
bool is_port(std::string_view text) {
  return base::to_integer<uint16_t>(text) || isalpha(static_cast<unsigned char>(text.front())) != 0;
}

template <typename Raw>
Address address_from(const Raw& raw) {
  Address address;
  address.length = sizeof raw;
  std::memcpy(&address.storage, &raw, sizeof raw);
  return address;
}

// Copied, because the compiler may assume that the structures do not overlap.
template <typename Raw>
Raw raw_from(const Address& address) {
  Raw raw;
  std::memcpy(&raw, &address.storage, sizeof raw);
  return raw;
}

// In the network's byte order. It is in the same place in both families.
in_port_t port_of(const Address& address) { return raw_from<sockaddr_in>(address).sin_port; }

Address wildcard(sa_family_t family, in_port_t port) {
  return family == AF_INET ? address_from(sockaddr_in{AF_INET, port, {}, {}})
                           : address_from(sockaddr_in6{AF_INET6, port, 0, {}, 0});
}

bool is_wildcard(const Address& address) {
  return address.endpoint() == wildcard(address.storage.ss_family, port_of(address)).endpoint();
}

}  // namespace

Address Address::of(const net::Endpoint& endpoint) {
  in6_addr ip{};
  std::memcpy(&ip, endpoint.ip_.data(), sizeof ip);
  const in_port_t port = htons(endpoint.port_);
  return IN6_IS_ADDR_V4MAPPED(&ip) ? address_from(sockaddr_in{AF_INET, port, {ip.s6_addr32[3]}, {}})
                                   : address_from(sockaddr_in6{AF_INET6, port, 0, ip, endpoint.scope_});
}

net::Endpoint Address::endpoint() const {
  net::Endpoint endpoint;
  endpoint.port_ = ntohs(port_of(*this));
  if (family() == AF_INET) {
    endpoint.ip_[10] = endpoint.ip_[11] = 0xff;
    const in_addr v4 = raw_from<sockaddr_in>(*this).sin_addr;
    std::memcpy(&endpoint.ip_[12], &v4, sizeof v4);
  } else {
    const auto v6 = raw_from<sockaddr_in6>(*this);
    std::memcpy(endpoint.ip_.data(), &v6.sin6_addr, sizeof(in6_addr));
    endpoint.scope_ = v6.sin6_scope_id;
  }
  return endpoint;
}

std::string Address::host() const {
  const Address plain = of(endpoint());
  char host[NI_MAXHOST] = "";
  getnameinfo(plain.raw(), plain.length, host, sizeof host, nullptr, 0, NI_NUMERICHOST);
  return host;
}

std::string Address::text() const {
  if (family() == AF_UNIX) {
    std::string path(reinterpret_cast<const sockaddr_un&>(storage).sun_path, length - kPathOffset);
    if (path.starts_with('\0')) path[0] = '@';
    if (path.ends_with('\0')) path.pop_back();
    return std::string(kUnixPrefix) + path;
  }
  const std::string ip = host();
  const std::string port = std::to_string(ntohs(port_of(*this)));
  return ip.find(':') != std::string::npos ? '[' + ip + "]:" + port : ip + ':' + port;
}

Addresses resolve(std::string_view text, Transport transport, Purpose purpose, const Context& context) {
  text = base::trim_spaces(text);
  if (text.find('\0') != std::string_view::npos) return Error::bad_address;
  if (text.starts_with(kUnixPrefix)) {
    if (transport == Transport::datagram) return std::make_error_code(std::errc::address_family_not_supported);
    return unix_address(text.substr(kUnixPrefix.size()));
  }
  const size_t colon = text.rfind(':');
  if (text.find('/') != std::string_view::npos) return Error::bad_address;
  if (colon == std::string_view::npos || text.ends_with(']') || text.ends_with(':')) return Error::missing_port;
  std::string_view host = text.substr(0, colon);
  const std::string_view port = text.substr(colon + 1);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find_first_of(":[]") != std::string_view::npos) {
    return Error::bad_address;
  }
  if (!is_port(port)) return Error::bad_port;

  Addresses addresses =
      look_up(std::string(host), std::string(port), transport, purpose == Purpose::listen ? AI_PASSIVE : 0, context);
  if (!addresses) return addresses;
  // As in Go, a name means its IPv4 address if it has one, except where a connection can show which one answers.
  if (purpose == Purpose::listen || transport == Transport::datagram) {
    const auto best = std::ranges::find(*addresses, AF_INET, &Address::family);
    if (best != addresses->end()) std::rotate(addresses->begin(), best, best + 1);
  }
  // An IPv6 socket on every interface takes IPv4 too. The second serves a machine without IPv6, or without its
  // loopback.
  const Address& first = addresses->front();
  if (is_wildcard(first) && (host.empty() || first.family() == AF_INET6)) {
    return std::vector{wildcard(AF_INET6, port_of(first)), wildcard(AF_INET, port_of(first))};
  }
  return addresses;
}

}  // namespace tern::sched

namespace tern::net {

Result<std::vector<std::string>> lookup_host(std::string_view host, const Context& context) {
  host = base::trim_spaces(host);
  if (host.empty() || host.find('\0') != std::string_view::npos) return Error::no_such_host;
  const sched::Addresses addresses = sched::look_up(std::string(host), "0", sched::Transport::stream, 0, context);
  if (!addresses) return addresses.error();
  std::vector<std::string> hosts;
  for (const sched::Address& address : *addresses) {
    if (std::ranges::find(hosts, address.host()) == hosts.end()) hosts.push_back(address.host());
  }
  return hosts;
}

}  // namespace tern::net
