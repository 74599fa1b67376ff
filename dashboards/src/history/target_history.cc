#include "history/target_history.h"

#include <algorithm>

#include "history/points.h"
#include "tern/analysis/numbers.h"
#include "tern/support/display.h"
#include "tern/support/machine.h"
#include "tern/support/text.h"

namespace tern::dashboards {
namespace {

constexpr size_t kSamples = 70;
constexpr size_t kSavedCycles = 128;
constexpr size_t kMostWaitingPauses = 100'000;

template <class Queue, class Value>
void push_bounded(Queue& queue, const Value& value, size_t capacity) {
  if (queue.size() == capacity) queue.pop_front();
  queue.push_back(value);
}

}  // namespace

TargetHistory::TargetHistory(v1::TargetStatus status, Store& store, const std::string& key)
    : store_(store), status_(std::move(status)) {
  const Store::Entry entry = store.open(key);
  id_ = entry.id;
  stored_until_ = entry.newest_point;
  if (!entry.checkpoint.has_sample()) return;
  *status_.mutable_process() = entry.checkpoint.process();
  samples_.push_back(entry.checkpoint.sample());
  last_heard_ -= std::max<base::Nanos>(support::unix_time() - std::max(stored_until_, samples_.back().unix_ns()), 0);
  for (const v1::Cycle& cycle : entry.checkpoint.cycles()) {
    append(cycles_, cycle);
    last_cycle_ = cycle.number();
  }
  newest_saved_ = run_cycles_ = cycles_.entries.size();
}

v1::WatchRequest TargetHistory::position() const {
  const std::lock_guard lock(mutex_);
  v1::WatchRequest request;
  if (samples_.empty()) return request;
  request.set_instance(status_.process().instance());
  request.set_after_cycle(last_cycle_);
  request.set_after_sample(samples_.back().number());
  return request;
}

void TargetHistory::save() {
  const std::lock_guard lock(mutex_);
  if (samples_.empty() || std::exchange(newest_saved_, newest_) == newest_) return;
  v1::Checkpoint checkpoint;
  *checkpoint.mutable_process() = status_.process();
  *checkpoint.mutable_sample() = samples_.back();
  const auto count = static_cast<ptrdiff_t>(std::min(run_cycles_, kSavedCycles));
  for (auto entry = cycles_.entries.end() - count; entry != cycles_.entries.end(); ++entry) {
    *checkpoint.add_cycles() = entry->second;
  }
  store_.save(id_, checkpoint);
}

template <class Message>
void TargetHistory::append(Log<Message>& log, const Message& message) {
  if (log.entries.size() == log.capacity) newest_dropped_ = std::max(newest_dropped_, log.entries.front().first);
  push_bounded(log.entries, std::pair(++newest_, message), log.capacity);
}

void TargetHistory::add_mark(const v1::Mark& mark) {
  append(marks_, mark);
  store_.add(id_, mark);
}

void TargetHistory::connected(const v1::Process& process, bool restarted) {
  const std::lock_guard lock(mutex_);
  status_.set_link(v1::LINK_UP);
  status_.clear_problem();
  *status_.mutable_process() = process;
  if (!restarted) return;
  add_points(true);
  last_cycle_ = run_cycles_ = 0;
  samples_.clear();
  for (Trend* trend : {&live_, &malloc_, &goroutines_}) trend->clear();
  waiting_pauses_.clear();
  v1::Mark mark;
  mark.set_unix_ns(process.start_unix_ns());
  *mark.mutable_restart() = process;
  add_mark(mark);
}

void TargetHistory::received(const v1::WatchResponse& batch) {
  const std::lock_guard lock(mutex_);
  last_heard_ = support::now();
  if (batch.has_gap() && !batch.cycles().empty()) {
    v1::Mark mark;
    mark.set_unix_ns(batch.cycles(0).start_unix_ns());
    *mark.mutable_gap() = batch.gap();
    add_mark(mark);
  }
  for (const v1::Cycle& cycle : batch.cycles()) {
    append(cycles_, cycle);
    push_bounded(waiting_pauses_, Pause{cycle.number(), analysis::pause_of(cycle)}, kMostWaitingPauses);
    last_cycle_ = cycle.number();
    run_cycles_ = std::min(run_cycles_ + 1, kCycles);
  }
  waiting_samples_.insert(waiting_samples_.end(), batch.samples().begin(), batch.samples().end());
  add_points(!batch.behind());
}

void TargetHistory::add_points(bool caught_up) {
  std::vector<v1::Point> fresh;
  for (; !waiting_samples_.empty(); waiting_samples_.pop_front()) {
    const v1::Sample& sample = waiting_samples_.front();
    if (!caught_up && sample.num_gc() > last_cycle_) break;
    const v1::Sample* const before = samples_.empty() ? nullptr : &samples_.back();
    v1::Point point = to_point(before, sample);
    for (; !waiting_pauses_.empty() && waiting_pauses_.front().cycle <= sample.num_gc(); waiting_pauses_.pop_front()) {
      add_pause(point, waiting_pauses_.front().length);
    }
    if (before != nullptr) mark_new_settings(*before, sample);
    append(points_, point);
    if (point.unix_ns() > stored_until_) fresh.push_back(std::move(point));
    push_bounded(samples_, sample, kSamples);
    if (sample.num_gc() > 0) live_.add(sample.heap_live_bytes());
    malloc_.add(sample.malloc_bytes());
    goroutines_.add(sample.goroutines());
  }
  store_.add(id_, fresh);
}

void TargetHistory::mark_new_settings(const v1::Sample& before, const v1::Sample& now) {
  std::string text;
  if (now.gc_percent() != before.gc_percent()) text += " GOGC=" + support::show_gc_percent(now.gc_percent());
  if (now.memory_limit_bytes() != before.memory_limit_bytes())
    text += " GOMEMLIMIT=" + support::show_memory_limit(now.memory_limit_bytes());
  if (now.procs() != before.procs()) text += " GOMAXPROCS=" + std::to_string(now.procs());
  if (text.empty()) return;
  v1::Mark mark;
  mark.set_unix_ns(now.unix_ns());
  mark.set_setting(text.substr(1));
  add_mark(mark);
}

void TargetHistory::failed(const client::Failure& failure) {
  save();
  const std::lock_guard lock(mutex_);
  status_.set_link(failure.kind == client::Failure::Kind::exited ? v1::LINK_ENDED : v1::LINK_DOWN);
  status_.set_problem(support::valid_utf8(failure.message));
}

void TargetHistory::load(const v1::History& recording) {
  v1::WatchResponse all;
  *all.mutable_cycles() = recording.cycles();
  *all.mutable_samples() = recording.samples();
  connected(recording.process(), false);
  received(all);
  const std::lock_guard lock(mutex_);
  status_.set_link(v1::LINK_FILE);
}

v1::TargetStatus TargetHistory::status() const {
  const std::lock_guard lock(mutex_);
  v1::TargetStatus status = status_;
  status.set_silent_ns(support::now() - last_heard_);
  return status;
}

v1::Health TargetHistory::health() const {
  v1::Health health;
  *health.mutable_status() = status();
  const std::lock_guard lock(mutex_);
  if (samples_.empty()) return health;
  const v1::Sample& now = *health.mutable_sample() = samples_.back();
  const v1::Point minute = to_point(&samples_.front(), now);
  health.set_gc_cpu(minute.assist_cpu() + minute.background_cpu());
  health.set_live_trend_bytes(live_.per_minute());
  health.set_malloc_trend_bytes(malloc_.per_minute());
  health.set_goroutine_trend(goroutines_.per_minute());
  if (minute.limit_bytes() != 0) {
    health.set_memory_share(static_cast<float>(now.limit_used_bytes()) / static_cast<float>(minute.limit_bytes()));
  } else if (minute.container_limit_bytes() != 0) {
    health.set_memory_share(static_cast<float>(now.resident_bytes()) /
                            static_cast<float>(minute.container_limit_bytes()));
  }
  return health;
}

v1::History TargetHistory::recent() const {
  const std::lock_guard lock(mutex_);
  v1::History run;
  *run.mutable_process() = status_.process();
  for (const v1::Sample& sample : samples_) *run.add_samples() = sample;
  for (auto entry = cycles_.entries.end() - static_cast<ptrdiff_t>(run_cycles_); entry != cycles_.entries.end();
       ++entry) {
    *run.add_cycles() = entry->second;
  }
  return run;
}

uint64_t TargetHistory::read(uint64_t position, v1::Feed& feed) const {
  const std::lock_guard lock(mutex_);
  if (position < newest_dropped_ || position > newest_) position = 0;
  feed.set_reset(position == 0);
  const auto copy = [position](const auto& log, auto* out) {
    auto next = std::ranges::upper_bound(log.entries, position, {}, [](const auto& entry) { return entry.first; });
    for (; next != log.entries.end(); ++next) *out->Add() = next->second;
  };
  copy(cycles_, feed.mutable_cycles());
  copy(points_, feed.mutable_points());
  copy(marks_, feed.mutable_marks());
  return newest_;
}

}  // namespace tern::dashboards
