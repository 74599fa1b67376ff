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
// Of the present run, and as many from before it.
constexpr size_t kSavedCycles = 128;
constexpr int kSavedSamples = 96;
constexpr size_t kMostWaitingPauses = 100'000;

template <class Queue, class Value>
void push_bounded(Queue& queue, const Value& value, size_t capacity) {
  if (queue.size() == capacity) queue.pop_front();
  queue.push_back(value);
}

// The judge's state and findings, under the sentence that says how the run ended.
v1::Diagnosis diagnosis_of(const v1::Postmortem& report) {
  v1::Diagnosis diagnosis;
  *diagnosis.mutable_process() = report.process();
  diagnosis.set_state(report.state());
  diagnosis.set_verdict(report.verdict());
  *diagnosis.mutable_findings() = report.findings();
  *diagnosis.mutable_notes() = report.notes();
  if (!report.samples().empty()) diagnosis.set_unix_ns(report.samples().rbegin()->unix_ns());
  return diagnosis;
}

}  // namespace

TargetHistory::TargetHistory(v1::TargetStatus status, Store& store, const std::string& key)
    : store_(store), status_(std::move(status)) {
  const Store::Entry entry = store.open(key);
  id_ = entry.id;
  stored_until_ = entry.newest_point;
  const v1::Checkpoint& saved = entry.checkpoint;
  if (!saved.has_sample()) return;
  *run_.mutable_process() = *status_.mutable_process() = saved.process();
  *run_.mutable_samples() = saved.earlier_samples();
  samples_.push_back(*run_.add_samples() = saved.sample());
  charted_until_ = saved.sample().number();
  last_heard_ -= std::max<base::Nanos>(support::unix_time() - std::max(stored_until_, samples_.back().unix_ns()), 0);
  for (const v1::Cycle& cycle : saved.cycles()) {
    append(cycles_, cycle);
    if (newest_ <= saved.earlier_cycles()) continue;
    last_cycle_ = (*run_.add_cycles() = cycle).number();
  }
  run_cycles_ = std::min<size_t>(run_.cycles_size(), kCycles);
  command_digest_ = saved.command_digest();
  if (saved.has_postmortem()) postmortem_ = saved.postmortem();
  set_ending();
  is_saved_ = true;
}

v1::WatchRequest TargetHistory::position() const {
  const std::lock_guard lock(mutex_);
  v1::WatchRequest request;
  request.set_instance(status_.process().instance());
  request.set_after_cycle(last_cycle_);
  return request;
}

void TargetHistory::save() {
  const std::lock_guard lock(mutex_);
  if (samples_.empty() || std::exchange(is_saved_, true)) return;
  v1::Checkpoint checkpoint;
  *checkpoint.mutable_process() = status_.process();
  *checkpoint.mutable_sample() = samples_.back();
  for (int i = 0; i + 1 < run_.samples_size(); i += run_.samples_size() / kSavedSamples + 1) {
    *checkpoint.add_earlier_samples() = run_.samples(i);
  }
  const auto add_cycles_before = [&](size_t end, size_t available) {
    for (size_t i = end - std::min(available, kSavedCycles); i < end; ++i)
      *checkpoint.add_cycles() = cycles_.entries[i].second;
  };
  const size_t earlier = cycles_.entries.size() - run_cycles_;
  add_cycles_before(earlier, earlier);
  checkpoint.set_earlier_cycles(checkpoint.cycles_size());
  add_cycles_before(cycles_.entries.size(), run_cycles_);
  checkpoint.set_command_digest(command_digest_);
  if (postmortem_) *checkpoint.mutable_postmortem() = *postmortem_;
  store_.save(id_, checkpoint);
}

template <class Message>
void TargetHistory::append(Log<Message>& log, const Message& message) {
  if (log.entries.size() == log.capacity) newest_dropped_ = std::max(newest_dropped_, log.entries.front().first);
  push_bounded(log.entries, std::pair(++newest_, message), log.capacity);
  is_saved_ = false;
}

void TargetHistory::add_mark(const v1::Mark& mark) {
  append(marks_, mark);
  store_.add(id_, mark);
}

void TargetHistory::connected(const v1::Process& process, bool restarted) {
  const std::lock_guard lock(mutex_);
  status_.set_link(v1::LINK_UP);
  status_.clear_problem();
  status_.clear_ending();
  last_heard_ = support::now();
  verdict_.reset();
  if (restarted) run_.Clear();
  *run_.mutable_process() = *status_.mutable_process() = process;
  if (!restarted) return;
  add_points(true);
  last_cycle_ = run_cycles_ = charted_until_ = 0;
  name_site_ = nullptr;
  wants_site_names_ = false;
  samples_.clear();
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
  for (const v1::Sample& sample : batch.samples()) {
    if (charted_until_ == 0 || sample.number() > charted_until_) waiting_samples_.push_back(sample);
  }
  add_points(!batch.behind());
  extend_run(batch);
}

void TargetHistory::extend_run(const v1::WatchResponse& batch) {
  run_.mutable_cycles()->MergeFrom(batch.cycles());
  for (const v1::Sample& sample : batch.samples()) {
    // The agent's own replace the few that were saved.
    while (!run_.samples().empty() && run_.samples().rbegin()->uptime_ns() >= sample.uptime_ns())
      run_.mutable_samples()->RemoveLast();
    *run_.add_samples() = sample;
  }
  is_behind_ = batch.behind();
  if (batch.samples().empty() && !is_behind_) return;  // Cycles come many times a second.
  analysis::thin(run_);
  verdict_.reset();
}

void TargetHistory::surveyed(const v1::Process& process, v1::Survival survival) {
  const std::lock_guard lock(mutex_);
  if (process.instance() != run_.process().instance() || survival.times_ns().empty()) return;
  *run_.mutable_survival() = std::move(survival);
  verdict_.reset();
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

void TargetHistory::failed(const std::string& problem, v1::Link link) {
  save();
  const std::lock_guard lock(mutex_);
  status_.set_link(link);
  if (status_.ending() == v1::Postmortem::CAUSE_UNSPECIFIED) status_.set_problem(support::valid_utf8(problem));
}

void TargetHistory::ended(v1::Postmortem report) {
  if (report.samples().empty()) return;
  if (report.samples_size() > 2) report.mutable_samples()->DeleteSubrange(1, report.samples_size() - 2);
  v1::Mark mark;
  mark.set_unix_ns(report.samples().rbegin()->unix_ns());
  mark.set_ending(report.verdict());
  const std::lock_guard lock(mutex_);
  // Cycles may have run since the last sample, and the end comes after them.
  if (!cycles_.entries.empty() && report.process().instance() == status_.process().instance())
    mark.set_unix_ns(std::max(mark.unix_ns(), cycles_.entries.back().second.start_unix_ns() + base::kMicrosecond));
  add_mark(mark);
  postmortem_ = std::move(report);
  if (status_.link() == v1::LINK_UP) status_.set_link(v1::LINK_DOWN);
  set_ending();
}

void TargetHistory::set_ending() {
  if (!postmortem_ || postmortem_->process().instance() != status_.process().instance()) return;
  status_.set_ending(postmortem_->cause());
  status_.set_problem(postmortem_->verdict());
}

void TargetHistory::load(const v1::History& recording, bool restarted) {
  v1::WatchResponse all;
  *all.mutable_cycles() = recording.cycles();
  *all.mutable_samples() = recording.samples();
  connected(recording.process(), restarted);
  received(all);
  const std::lock_guard lock(mutex_);
  run_ = recording;
  name_site_ = analysis::make_site_namer();
  verdict_.reset();
  status_.set_link(v1::LINK_FILE);
}

void TargetHistory::rename(const std::string& name) {
  const std::lock_guard lock(mutex_);
  status_.set_name(support::valid_utf8(name));
}

void TargetHistory::set_command_digest(const std::string& digest) {
  const std::lock_guard lock(mutex_);
  command_digest_ = digest;
}

std::string TargetHistory::name() const {
  const std::lock_guard lock(mutex_);
  return status_.name();
}

v1::TargetStatus TargetHistory::status() const {
  const std::lock_guard lock(mutex_);
  v1::TargetStatus status = status_;
  if (status.title().empty()) status.set_title(status.has_process() ? status.process().name() : status.name());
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
  if (minute.limit_bytes() != 0) {
    health.set_memory_share(static_cast<float>(now.limit_used_bytes()) / static_cast<float>(minute.limit_bytes()));
  } else if (minute.container_limit_bytes() != 0) {
    health.set_memory_share(static_cast<float>(now.resident_bytes()) /
                            static_cast<float>(minute.container_limit_bytes()));
  }
  return health;
}

v1::Diagnosis TargetHistory::diagnose(analysis::Circumstances circumstances) {
  const std::lock_guard lock(mutex_);
  if (postmortem_ && status_.ending() != v1::Postmortem::CAUSE_UNSPECIFIED) return diagnosis_of(*postmortem_);
  if (is_behind_) circumstances.failed_checks.emplace_back("The server is still reading the agent's history.");
  const auto fields = [](const analysis::Circumstances& each) {
    return std::tie(each.snapshots, each.unreachable, each.failed_checks);
  };
  if (!verdict_ || fields(verdict_->circumstances) != fields(circumstances)) {
    circumstances.name_site = [this](const v1::Survival& survival, const v1::Census::Entry& entry) {
      wants_site_names_ = true;
      return name_site_ ? name_site_(survival, entry) : std::string();
    };
    v1::Diagnosis diagnosis = analysis::judge(run_, circumstances);
    verdict_ = {std::move(circumstances), std::move(diagnosis)};
  }
  return verdict_->diagnosis;
}

void TargetHistory::prepare_site_names() {
  if (const std::lock_guard lock(mutex_); !wants_site_names_ || name_site_) return;
  analysis::SiteNamer namer = analysis::make_site_namer();
  analysis::judge(run(), {.name_site = namer});
  const std::lock_guard lock(mutex_);
  name_site_ = std::move(namer);
  verdict_.reset();
}

v1::History TargetHistory::run() const {
  const std::lock_guard lock(mutex_);
  return run_;
}

std::optional<v1::Postmortem> TargetHistory::postmortem() const {
  const std::lock_guard lock(mutex_);
  return postmortem_;
}

TargetHistory::LastRun TargetHistory::last_run() const {
  const std::lock_guard lock(mutex_);
  return {.process = status_.process(),
          .seen_unix_ns = samples_.empty() ? status_.process().start_unix_ns() : samples_.back().unix_ns(),
          .command_digest = command_digest_,
          .has_ended = status_.ending() != v1::Postmortem::CAUSE_UNSPECIFIED};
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
