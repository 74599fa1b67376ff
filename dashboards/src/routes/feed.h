#pragma once

#include <cstdint>
#include <list>
#include <string>

#include "fleet.h"
#include "http/http.h"

namespace tern::dashboards {

// GET api/events?target=NAME&after=CURSOR: a stream of tern.v1.Feed. A tab is only a position in a TargetHistory, and
// is served on a tick, so neither a fast service nor a slow tab makes a queue grow.
class Feed {
 public:
  Feed(HttpServer& server, const Fleet& fleet);

 private:
  struct Tab {
    Tab(const Request& request, std::shared_ptr<Member> watched, uint64_t start)
        : stream(request), member(std::move(watched)), position(start) {}

    EventStream stream;
    std::shared_ptr<Member> member;
    uint64_t position;
  };

  struct Event {
    std::string json;  // Empty if there is nothing to send.
    uint64_t position;
  };

  void subscribe(const Request& request, const std::shared_ptr<Member>& member);
  void tick();
  Event next_event(const Tab& tab, bool even_if_empty) const;

  const std::string cursor_prefix_;  // Random, so that an earlier server's cursor means nothing here.
  std::list<Tab> tabs_;
  uint64_t ticks_ = 0;
};

}  // namespace tern::dashboards
