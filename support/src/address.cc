#include "tern/support/address.h"

#include <arpa/inet.h>
#include <sys/un.h>

#include "tern/base/fields.h"
#include "tern/support/error.h"
#include "tern/support/text.h"

namespace tern::support {
namespace {

[[noreturn]] void reject(std::string_view text, const std::string& reason) {
  throw Error('"' + std::string(text) + "\" is not an address: " + reason);
}

Address parse_path(std::string_view text) {
  std::string_view path = text;
  if (!path.starts_with('/')) path.remove_prefix(path.find(':') + 1);
  if (path.starts_with("///")) path.remove_prefix(2);
  if (path.empty()) reject(text, "write the socket's path after unix:");
  constexpr size_t kLongest = sizeof(sockaddr_un::sun_path) - 1;
  if (path.size() > kLongest) reject(text, "a socket's path has at most " + std::to_string(kLongest) + " bytes");
  return {.path = std::string(path), .host = {}};
}

}  // namespace

Address Address::parse(std::string_view text) {
  text = trim(text);
  if (text.find('\0') != std::string_view::npos) reject(printable(text), "it holds a NUL byte");
  if (lower_case(text).starts_with("unix:") || text.starts_with('/')) return parse_path(text);

  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) reject(text, "write unix:PATH or HOST:PORT");
  if (text.find("://") != std::string_view::npos) reject(text, "write HOST:PORT, without a scheme");
  const auto port = base::to_integer<uint16_t>(text.substr(colon + 1));
  if (!port) reject(text, "the port must be a number up to 65535");

  std::string host = lower_case(text.substr(0, colon));
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    if (!is_ip_address(host)) reject(text, "brackets must hold an IPv6 address");
  } else if (host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") != std::string::npos) {
    reject(text, "the host must be a name, an IPv4 address, or an IPv6 address in brackets");
  }
  return {.path = {}, .host = host, .port = *port};
}

bool Address::is_loopback() const {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return host == "localhost";
}

std::string Address::text() const {
  if (is_unix()) return "unix:" + path;
  return (host.find(':') == std::string::npos ? host : '[' + host + ']') + ':' + std::to_string(port);
}

bool is_ip_address(const std::string& host) {
  in6_addr parsed{};
  return inet_pton(AF_INET, host.c_str(), &parsed) == 1 || inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

std::string default_socket_directory(uid_t user) { return "/tmp/tern-" + std::to_string(user); }

std::string default_socket_path(uid_t user, pid_t pid) {
  return default_socket_directory(user) + '/' + std::to_string(pid) + ".sock";
}

std::string address_link_path(uid_t user, pid_t pid) {
  return default_socket_directory(user) + '/' + std::to_string(pid) + ".address";
}

}  // namespace tern::support
