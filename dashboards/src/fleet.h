#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "http/http.h"
#include "member.h"

namespace tern::dashboards {

// The targets of `tern serve`. They come from the command line and from this machine's processes, never from a browser.
// For the server's thread.
class Fleet {
 public:
  using Handler = std::function<void(const Request&, const std::shared_ptr<Member>&)>;

  // Each is TARGET or FILE, perhaps after NAME=. Throws support::Error if one is malformed, lacks its credentials, or
  // is a pid that is not running.
  Fleet(const std::vector<std::string>& targets, Store& store);

  // Adds the local processes whose name matches a pattern and whose agent's socket this user can open.
  void discover(const std::vector<std::string>& patterns);

  const std::vector<std::shared_ptr<Member>>& members() const { return members_; }
  v1::FleetHealth health() const;

  // Serves `path` for the target that /t/NAME/ or ?target=NAME names, or else for the first.
  void route(HttpServer& server, const std::string& path, const Handler& handler, Method method = Method::get) const;

 private:
  void add(const std::string& text, const std::optional<std::string>& chosen_name);
  // The first member if `name` is empty; null if there is no such member.
  std::shared_ptr<Member> find(std::string_view name) const;

  Store& store_;
  std::vector<std::shared_ptr<Member>> members_;
  size_t given_ = 0;  // The rest were discovered.
};

}  // namespace tern::dashboards
