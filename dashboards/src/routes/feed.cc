#include "routes/feed.h"

#include <map>

#include "tern/base/fields.h"
#include "tern/proto/json.h"
#include "tern/support/secrets.h"

namespace tern::dashboards {
namespace {

constexpr std::chrono::milliseconds kTick{200};
constexpr uint64_t kTicksPerHeartbeat = 5;
constexpr size_t kMaxTabs = 128;

}  // namespace

Feed::Feed(HttpServer& server, const Fleet& fleet) : cursor_prefix_(support::random_id() + '-') {
  fleet.route(server, "/api/events",
              [this](const Request& request, const auto& member) { subscribe(request, member); });
  server.every(kTick, [this] { tick(); });
}

void Feed::subscribe(const Request& request, const std::shared_ptr<Member>& member) {
  if (tabs_.size() == kMaxTabs) {
    return request.fail(Status::unavailable, "This server has its limit of " + std::to_string(kMaxTabs) + " tabs.");
  }
  if (!request.wants_body()) return request.reply(EventStream::kContentType, "");

  const std::string cursor = request.parameter("after");
  const std::string position = cursor.starts_with(cursor_prefix_) ? cursor.substr(cursor_prefix_.size()) : "";
  Tab& tab = tabs_.emplace_back(request, member, base::to_integer<uint64_t>(position).value_or(0));
  const Event first = next_event(tab, true);
  tab.stream.send(first.json);
  tab.position = first.position;
}

void Feed::tick() {
  const bool heartbeat = ++ticks_ % kTicksPerHeartbeat == 0;
  tabs_.remove_if([](const Tab& tab) { return tab.stream.closed(); });
  // Tabs that keep up are all at one position, so an event is encoded once.
  std::map<std::pair<const Member*, uint64_t>, Event> encoded;
  for (Tab& tab : tabs_) {
    if (!tab.stream.drained()) continue;
    const auto [slot, is_new] = encoded.try_emplace({tab.member.get(), tab.position});
    Event& event = slot->second;
    if (is_new) event = next_event(tab, heartbeat);
    if (!event.json.empty()) tab.stream.send(event.json);
    tab.position = event.position;
  }
}

Feed::Event Feed::next_event(const Tab& tab, bool even_if_empty) const {
  v1::Feed feed;
  const uint64_t position = tab.member->history().read(tab.position, feed);
  if (position == tab.position && !even_if_empty) return {"", position};
  feed.set_cursor(cursor_prefix_ + std::to_string(position));
  *feed.mutable_health() = tab.member->health();
  return {proto::to_json(feed), position};
}

}  // namespace tern::dashboards
