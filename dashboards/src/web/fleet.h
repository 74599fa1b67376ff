#pragma once

#include <list>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "client.h"
#include "watcher.h"
#include "web/history.h"

namespace tern::dashboards {

// Also tells the terminal of each new problem.
class ReportingHistory final : public History {
 public:
  using History::History;
  void failed(const Failure& failure) override;
};

// The targets of `tern serve`, each followed by a thread. They come from the command line, never from a browser.
class Fleet {
 public:
  struct Member {
    Member(const Target& target, const std::string& path_name)
        : client(target), path("/t/" + path_name), history(target.name(), path_name) {}

    const std::string& name() const { return client.target().name(); }

    const Client client;
    const std::string path;  // What its own URLs begin with.
    ReportingHistory history;
    std::jthread follower{[this](const std::stop_token& stop) { watch(client, history, stop); }};
  };

  // Each is TARGET or NAME=TARGET. Throws agent::Error if a target is malformed, lacks its credentials, or is a pid
  // that is not running.
  explicit Fleet(const std::vector<std::string>& targets);

  const std::list<Member>& members() const { return members_; }

  // Calls `add(member, prefix)` for each member's own path, and for the first member with the root's, which is empty.
  template <class Add>
  void for_each_mount(Add add) const {
    add(members_.front(), "");
    for (const Member& member : members_) add(member, member.path);
  }

  // The first member if `name` is empty; null if there is no such member.
  const Member* find(std::string_view name) const;

 private:
  std::list<Member> members_;
};

}  // namespace tern::dashboards
