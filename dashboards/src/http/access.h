#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/http.h"

namespace tern::dashboards {

inline constexpr const char* kOnlyReads =
    "This token may only read. To take a snapshot, collect or change a setting, open the URL that `tern serve` "
    "printed.";

struct Refusal {
  Status status;
  std::string reason;
};

// Three secrets, no two the same.
struct Tokens {
  std::string control;  // The page's.
  std::string read;
  // The agents', if it may read. It is taken only from a header, since a URL gets into logs, histories and chats.
  std::string agents{};

  // Makes up the first two if they are not set. Throws support::Error.
  static Tokens from_environment();
};

// Who may use the dashboard. There is no cookie: every port of a host would receive it.
class Access {
 public:
  Access(Tokens tokens, const std::vector<std::string>& allowed_hosts);

  Role role_of(const Request& request) const;
  std::optional<Refusal> check(const Request& request, Role least) const;

 private:
  bool is_allowed_name(const std::string& host) const;

  Tokens tokens_;
  std::vector<std::string> allowed_hosts_;
};

}  // namespace tern::dashboards
