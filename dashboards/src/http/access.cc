#include "http/access.h"

#include <algorithm>

#include "tern/support/address.h"
#include "tern/support/error.h"
#include "tern/support/secrets.h"
#include "tern/support/text.h"

namespace tern::dashboards {
namespace {

// The HOST of HOST or HOST:PORT; empty if it is malformed.
std::string host_of(const std::string& authority) {
  const bool has_port = authority.find(':') != std::string::npos && !authority.ends_with(']');
  try {
    return support::Address::parse(has_port ? authority : authority + ":80").host;
  } catch (const support::Error&) {
    return "";
  }
}

// Empty for an origin that is not a web site's, such as "null".
std::string authority_of(const std::string& origin) {
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return "";
  return origin.substr(origin.find("//") + 2);
}

}  // namespace

Access::Access(std::string token, const std::vector<std::string>& allowed_hosts) : token_(std::move(token)) {
  for (const std::string& name : allowed_hosts) {
    allowed_hosts_.push_back(host_of(name));
    if (allowed_hosts_.back().empty()) {
      throw support::Error("--allow-host takes a name such as tern.example.com, not \"" + name + '"');
    }
  }
}

bool Access::is_allowed_name(const std::string& host) const { return std::ranges::count(allowed_hosts_, host) > 0; }

std::optional<Refusal> Access::check(const Request& request, Audience audience) const {
  // Rebinding needs a DNS name, so addresses are safe. Any port will do, since a tunnel changes it.
  const std::string authority = support::lower_case(request.header("Host"));
  const std::string host = host_of(authority);
  if (host != "localhost" && !support::is_ip_address(host) && !is_allowed_name(host)) {
    return Refusal{Status::forbidden, "This host name is not allowed. Start `tern serve` with --allow-host NAME."};
  }

  // A browser names the origin of a script's request, and marks other requests that a foreign page made. Following a
  // link is harmless: the linking page learns nothing. A proxy may have rewritten Host, but not Origin.
  const std::string origin = support::lower_case(request.header("Origin"));
  const std::string source = authority_of(origin);
  const std::string site = request.header("Sec-Fetch-Site");
  const bool foreign_origin = !origin.empty() && source != authority && !is_allowed_name(host_of(source));
  const bool foreign_site = site == "cross-site" || site == "same-site";
  if (foreign_origin || (foreign_site && request.header("Sec-Fetch-Dest") != "document")) {
    return Refusal{Status::forbidden, "Requests from other web sites are refused."};
  }

  if (audience == Audience::anyone || support::token_matches(request.parameter("token"), token_) ||
      support::token_matches(support::bearer_token(request.header("Authorization")), token_)) {
    return std::nullopt;
  }
  return Refusal{Status::unauthorized,
                 "The token is missing or wrong. Open the URL that `tern serve` printed, or send the header "
                 "\"Authorization: Bearer TOKEN\"."};
}

}  // namespace tern::dashboards
