#pragma once

#include <functional>
#include <map>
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

  // Each target is TARGET or FILE, perhaps after NAME=. Throws support::Error if one is malformed or lacks its
  // credentials, or if there is nothing but pids that have gone for good.
  Fleet(const std::vector<std::string>& targets, std::vector<std::string> patterns, Store& store);

  // Looks among this machine's processes for the next runs of dead members, and for those whose name matches a pattern.
  // Each must have an agent whose socket this user can open.
  void discover();

  const std::vector<std::shared_ptr<Member>>& members() const { return members_; }
  // The first member if `name` is empty; null if there is no such member.
  std::shared_ptr<Member> find(std::string_view name) const;
  v1::FleetHealth health() const;

  // Serves `path` for the target that ?target=NAME or else /t/NAME/ names, or else for the first.
  // A POST needs the token that controls.
  void route(HttpServer& server, const std::string& path, const Handler& handler, Method method = Method::get) const;

 private:
  Member::Name checked_name(const std::optional<std::string>& chosen, const std::string& given) const;
  void add(const std::string& text, const std::optional<std::string>& chosen_name);
  void resume(const client::LocalProcess& process);

  const std::vector<std::string> patterns_;
  Store& store_;
  std::vector<std::shared_ptr<Member>> members_;
  std::map<std::string, std::shared_ptr<Member>, std::less<>> aliases_;  // Of snapshots that joined another's member.
  size_t given_ = 0;                                                     // The rest were discovered.
};

}  // namespace tern::dashboards
