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

Tokens Tokens::from_environment() {
  Tokens tokens{.control = support::token_from_environment("TERN_DASHBOARD_TOKEN"),
                .read = support::token_from_environment("TERN_READ_TOKEN"),
                .agents = support::token_from_environment()};
  const auto keep_apart = [](const std::string& one, const std::string& other, const std::string& names) {
    if (one.empty() || one != other) return;
    throw support::Error(names +
                         " are the same, so whoever has one has both; make another with `openssl rand -hex 16`");
  };
  keep_apart(tokens.control, tokens.read, "TERN_DASHBOARD_TOKEN and TERN_READ_TOKEN");
  keep_apart(tokens.control, tokens.agents, "TERN_DASHBOARD_TOKEN and TERN_TOKEN");
  keep_apart(tokens.read, tokens.agents, "TERN_READ_TOKEN and TERN_TOKEN");
  if (!tokens.read.empty()) tokens.agents.clear();
  for (std::string* token : {&tokens.control, &tokens.read}) {
    if (token->empty()) *token = support::random_id();
  }
  return tokens;
}

Access::Access(Tokens tokens, const std::vector<std::string>& allowed_hosts) : tokens_(std::move(tokens)) {
  for (const std::string& name : allowed_hosts) {
    allowed_hosts_.push_back(host_of(name));
    if (allowed_hosts_.back().empty()) {
      throw support::Error("--allow-host takes a name such as tern.example.com, not \"" + name + '"');
    }
  }
}

bool Access::is_allowed_name(const std::string& host) const { return std::ranges::count(allowed_hosts_, host) > 0; }

Role Access::role_of(const Request& request) const {
  const std::string in_url = request.parameter("token");
  const std::string in_header(support::bearer_token(request.header("Authorization")));
  const auto has = [&](const std::string& token) {
    return support::token_matches(in_url, token) || support::token_matches(in_header, token);
  };
  if (has(tokens_.control)) return Role::controller;
  return has(tokens_.read) || support::token_matches(in_header, tokens_.agents) ? Role::reader : Role::stranger;
}

std::optional<Refusal> Access::check(const Request& request, Role least) const {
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

  if (request.role() >= least) return std::nullopt;
  if (request.role() == Role::reader) return Refusal{Status::forbidden, kOnlyReads};
  return Refusal{
      Status::unauthorized,
      "The token is missing or wrong. Open the URL that `tern serve` printed, or send its TERN_READ_TOKEN in "
      "the header \"Authorization: Bearer TOKEN\". TERN_TOKEN is the agents', and never works in a URL."};
}

}  // namespace tern::dashboards
