#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/http.h"

namespace tern::dashboards {

struct Refusal {
  Status status;
  std::string reason;
};

// Who may use the dashboard. There is no cookie: every port of a host would receive it.
class Access {
 public:
  Access(std::string token, const std::vector<std::string>& allowed_hosts);

  std::optional<Refusal> check(const Request& request, Audience audience) const;

 private:
  bool is_allowed_name(const std::string& host) const;

  std::string token_;
  std::vector<std::string> allowed_hosts_;
};

}  // namespace tern::dashboards
