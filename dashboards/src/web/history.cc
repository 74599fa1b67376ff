#include "web/history.h"

#include <algorithm>

#include "tern/agent/text.h"

namespace tern::dashboards {

History::History(const std::string& name, const std::string& path_name) {
  status_.set_name(name);
  status_.set_path_name(path_name);
}

template <class Message>
void History::append(Log<Message>& log, const Message& message) {
  if (log.entries.size() == log.capacity) {
    newest_dropped_ = std::max(newest_dropped_, log.entries.front().first);
    log.entries.pop_front();
  }
  log.entries.emplace_back(++newest_, message);
}

void History::connected(const v1::Process& process, bool restarted) {
  const std::lock_guard lock(mutex_);
  status_.set_link(v1::LINK_UP);
  status_.clear_problem();
  *status_.mutable_process() = process;
  if (!restarted) return;
  v1::Mark mark;
  mark.set_unix_ns(process.start_unix_ns());
  *mark.mutable_restart() = process;
  append(marks_, mark);
}

void History::received(const v1::WatchResponse& batch) {
  const std::lock_guard lock(mutex_);
  last_heard_ = base::now();
  if (batch.has_gap() && !batch.cycles().empty()) {
    v1::Mark mark;
    mark.set_unix_ns(batch.cycles(0).start_unix_ns());
    *mark.mutable_gap() = batch.gap();
    append(marks_, mark);
  }
  for (const v1::Cycle& cycle : batch.cycles()) append(cycles_, cycle);
  for (const v1::Sample& sample : batch.samples()) append(samples_, sample);
}

void History::failed(const Failure& failure) {
  const std::lock_guard lock(mutex_);
  status_.set_link(failure.kind == Failure::Kind::exited ? v1::LINK_ENDED : v1::LINK_DOWN);
  status_.set_problem(agent::valid_utf8(failure.message));
}

v1::TargetStatus History::status() const {
  const std::lock_guard lock(mutex_);
  v1::TargetStatus status = status_;
  status.set_silent_ns(base::now() - last_heard_);
  return status;
}

uint64_t History::read(uint64_t position, v1::Feed& feed) const {
  const std::lock_guard lock(mutex_);
  if (position < newest_dropped_ || position > newest_) position = 0;
  feed.set_reset(position == 0);
  const auto copy = [position](const auto& log, auto* out) {
    auto next = std::ranges::upper_bound(log.entries, position, {}, [](const auto& entry) { return entry.first; });
    for (; next != log.entries.end(); ++next) *out->Add() = next->second;
  };
  copy(cycles_, feed.mutable_cycles());
  copy(samples_, feed.mutable_samples());
  copy(marks_, feed.mutable_marks());
  return newest_;
}

}  // namespace tern::dashboards
