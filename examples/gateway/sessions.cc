#include "gateway/sessions.h"

#include <mutex>
#include <utility>

#include "gateway/random_id.h"

namespace gateway {

std::vector<std::string> Session::visit(std::string_view product) {
  constexpr size_t kRecent = 5;
  const std::lock_guard lock(mutex_);
  std::vector<std::string> earlier(recent_.begin(), recent_.end());
  if (recent_.size() == kRecent) recent_.erase(recent_.begin());
  recent_.emplace_back(product);
  return earlier;
}

void Sessions::Table::age(tern::Time now) {
  if (now - born < kGenerationAge && young.size() < kGeneration) return;
  old = std::exchange(young, {});
  if (now - born >= 2 * kGenerationAge) old = {};
  born = now;
}

tern::Ptr<Session> Sessions::Table::take(std::string_view id) {
  for (auto* generation : {&young, &old}) {
    if (const auto found = generation->find(id); found != generation->end()) {
      tern::Ptr<Session> session = found->second;
      generation->erase(found);
      return session;
    }
  }
  return nullptr;
}

tern::Ptr<Session> Sessions::find(std::string_view id, tern::Time now) {
  if (id.empty()) return nullptr;
  const std::lock_guard lock(mutex_);
  newcomers_.age(now);
  regulars_.age(now);
  tern::Ptr<Session> session = regulars_.take(id);
  if (!session) session = newcomers_.take(id);
  if (session) regulars_.young[session->id()] = session;
  return session;
}

tern::Ptr<Session> Sessions::open(std::string_view id, tern::Time now) {
  if (tern::Ptr<Session> found = find(id, now)) return found;
  tern::Ptr<Session> fresh = tern::make<Session>(random_id<16>());
  const std::lock_guard lock(mutex_);
  newcomers_.age(now);
  newcomers_.young[fresh->id()] = fresh;
  return fresh;
}

}  // namespace gateway
