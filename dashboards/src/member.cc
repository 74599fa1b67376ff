#include "member.h"

#include "tern/analysis/doctor.h"
#include "tern/analysis/postmortem.h"
#include "tern/client/history_source.h"
#include "tern/client/snapshot_source.h"
#include "tern/support/error.h"
#include "tern/support/machine.h"
#include "tern/support/notify.h"
#include "tern/support/text.h"

namespace tern::dashboards {
namespace {

constexpr size_t kSnapshots = 8;
// A slider asks for a prediction many times a second.
constexpr base::Nanos kRunLifetime = 5 * base::kSecond;

v1::TargetStatus first_status(const std::string& name, const std::string& path_name) {
  v1::TargetStatus status;
  status.set_name(support::valid_utf8(name));
  status.set_path_name(path_name);
  return status;
}

}  // namespace

void Member::ReportingHistory::failed(const client::Failure& failure) {
  const std::string before = status().problem();
  TargetHistory::failed(failure);
  if (status().problem() != before) support::notify(failure.message);
}

Member::Member(const client::Target& target, const std::string& path_name, Store& store, const std::string& key)
    : name_(target.name()),
      path_name_(path_name),
      client_(std::make_unique<client::Client>(target)),
      history_(first_status(name_, path_name), store, key),
      follower_([this](const std::stop_token& stop) { client::watch(*client_, history_, stop, history_.position()); }) {
}

Member::Member(const std::string& file, const std::string& path_name)
    : name_(file),
      path_name_(path_name),
      own_store_(std::make_unique<Store>()),
      history_(first_status(file, path_name), *own_store_, file),
      run_expires_(base::kForever) {
  v1::History run;
  if (analysis::is_snapshot_file(file)) {
    v1::HeapAnalysis analysis = analysis::analyse_file(file);
    run = analysis::history_of({&analysis, 1});
    keep(std::move(analysis));
  } else {
    run = client::read_recording(file);
  }
  history_.load(run);
  run_ = std::make_shared<const v1::History>(std::move(run));
}

Member::~Member() {
  follower_ = {};
  history_.save();
}

const client::Client& Member::client() const {
  if (!client_)
    throw support::Error("this needs a running service, and " + name_ + " is a file", std::errc::not_supported);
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
    v1::Diagnosis diagnosis = health.has_sample() ? analysis::diagnose(history_.recent()) : v1::Diagnosis();
    for (const v1::Finding& finding : heap_findings_) *diagnosis.add_findings() = finding;
    analysis::conclude(diagnosis);
    if (is_file() && snapshots_.empty()) diagnosis.set_verdict(analysis::explain(*run_).verdict());
    diagnosis_ = std::move(diagnosis);
  }
  *health.mutable_diagnosis() = *diagnosis_;
  return health;
}

std::shared_ptr<const v1::History> Member::whole_run(const std::stop_token& stop) {
  if (const std::lock_guard lock(mutex_); support::now() < run_expires_) return run_;
  auto run = std::make_shared<const v1::History>(client::fetch_history(*client_, {}, stop));
  const std::lock_guard lock(mutex_);
  run_expires_ = support::now() + kRunLifetime;
  return run_ = run;
}

void Member::take_snapshot(const std::stop_token& stop) {
  const std::lock_guard turn(snapshot_turn_);
  keep(client::analyse_target(client(), stop));
}

void Member::keep(v1::HeapAnalysis analysis) {
  const std::lock_guard lock(mutex_);
  forget_other_runs(analysis.heap().process().instance());
  // The first stays, since it shows slow growth best.
  if (snapshots_.size() == kSnapshots) snapshots_.erase(snapshots_.begin() + 1);
  snapshots_.push_back(std::make_shared<const v1::HeapAnalysis>(std::move(analysis)));
  std::vector<v1::HeapAnalysis> all;
  for (const Snapshot& snapshot : snapshots_) all.push_back(*snapshot);
  heap_findings_ = analysis::heap_findings(all);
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
