#include "web/member.h"

#include "analysis/doctor.h"
#include "analysis/postmortem.h"
#include "analysis/source.h"
#include "tern/agent/error.h"
#include "tern/agent/text.h"
#include "verb.h"

namespace tern::dashboards {
namespace {

constexpr size_t kSnapshots = 8;
// A slider asks for a prediction many times a second.
constexpr base::Nanos kRunLifetime = 5 * base::kSecond;

v1::TargetStatus first_status(const std::string& name, const std::string& path_name) {
  v1::TargetStatus status;
  status.set_name(agent::valid_utf8(name));
  status.set_path_name(path_name);
  return status;
}

}  // namespace

void Member::ReportingHistory::failed(const Failure& failure) {
  const std::string before = status().problem();
  History::failed(failure);
  if (status().problem() != before) notify(failure.message);
}

Member::Member(const Target& target, const std::string& path_name, Store& store, const std::string& key)
    : name_(target.name()),
      path_name_(path_name),
      client_(std::make_unique<Client>(target)),
      history_(first_status(name_, path_name), store, key),
      follower_([this](const std::stop_token& stop) { watch(*client_, history_, stop, history_.position()); }) {}

Member::Member(const std::string& file, const std::string& path_name)
    : name_(file),
      path_name_(path_name),
      own_store_(std::make_unique<Store>()),
      history_(first_status(file, path_name), *own_store_, file),
      run_expires_(base::kForever) {
  v1::History run;
  if (is_snapshot_file(file)) {
    v1::HeapAnalysis analysis = analyse_file(file);
    run = history_of({&analysis, 1});
    keep(std::move(analysis));
  } else {
    run = read_recording(file);
  }
  history_.load(run);
  run_ = std::make_shared<const v1::History>(std::move(run));
}

Member::~Member() {
  follower_ = {};
  history_.save();
}

const Client& Member::client() const {
  if (!client_)
    throw agent::Error("this needs a running service, and " + name_ + " is a file", std::errc::not_supported);
  return *client_;
}

v1::Health Member::health() {
  v1::Health health = history_.health();
  const std::lock_guard lock(mutex_);
  forget_other_runs(health.status().process().instance());
  for (const Snapshot& snapshot : snapshots_) health.add_snapshots(id_of(*snapshot));
  if (!health.has_sample() && snapshots_.empty()) return health;
  if (std::exchange(diagnosed_at_, health.sample().unix_ns()) != health.sample().unix_ns()) diagnosis_.reset();
  if (!diagnosis_) {
    v1::Diagnosis diagnosis = health.has_sample() ? diagnose(history_.recent()) : v1::Diagnosis();
    for (const v1::Finding& finding : heap_findings_) *diagnosis.add_findings() = finding;
    conclude(diagnosis);
    if (is_file() && snapshots_.empty()) diagnosis.set_verdict(explain(*run_).verdict());
    diagnosis_ = std::move(diagnosis);
  }
  *health.mutable_diagnosis() = *diagnosis_;
  return health;
}

std::shared_ptr<const v1::History> Member::whole_run(const std::stop_token& stop) {
  if (const std::lock_guard lock(mutex_); base::now() < run_expires_) return run_;
  auto run = std::make_shared<const v1::History>(fetch_history(*client_, {}, stop));
  const std::lock_guard lock(mutex_);
  run_expires_ = base::now() + kRunLifetime;
  return run_ = run;
}

void Member::take_snapshot(const std::stop_token& stop) {
  const std::lock_guard turn(snapshot_turn_);
  keep(analyse_target(client(), stop));
}

void Member::keep(v1::HeapAnalysis analysis) {
  const std::lock_guard lock(mutex_);
  forget_other_runs(analysis.heap().process().instance());
  // The first stays, since it shows slow growth best.
  if (snapshots_.size() == kSnapshots) snapshots_.erase(snapshots_.begin() + 1);
  snapshots_.push_back(std::make_shared<const v1::HeapAnalysis>(std::move(analysis)));
  std::vector<v1::HeapAnalysis> all;
  for (const Snapshot& snapshot : snapshots_) all.push_back(*snapshot);
  heap_findings_ = heap_findings(all);
  diagnosis_.reset();
}

void Member::forget_other_runs(const std::string& instance) {
  if (std::exchange(instance_, instance) == instance) return;
  snapshots_.clear();
  heap_findings_.clear();
  diagnosis_.reset();
}

std::vector<Member::Snapshot> Member::snapshots() {
  const std::lock_guard lock(mutex_);
  return snapshots_;
}

}  // namespace tern::dashboards
