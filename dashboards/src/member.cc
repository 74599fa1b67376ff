#include "member.h"

#include <algorithm>

#include "tern/analysis/judge.h"
#include "tern/analysis/postmortem.h"
#include "tern/client/history_source.h"
#include "tern/client/snapshot_source.h"
#include "tern/support/error.h"
#include "tern/support/machine.h"
#include "tern/support/text.h"

namespace tern::dashboards {
namespace {

constexpr size_t kSnapshots = 8;
// A slider asks for a prediction many times a second.
constexpr base::Nanos kRunLifetime = 5 * base::kSecond;
// An agent sends a sample each second. The page's banner comes after as long.
constexpr base::Nanos kLongestSilence = 4 * base::kSecond;
// For this long, a snapshot that could not be taken keeps the verdict from being an all-clear.
constexpr base::Nanos kFailureLifetime = 60 * base::kSecond;

v1::TargetStatus first_status(const std::string& given, const Member::Name& name) {
  v1::TargetStatus status;
  status.set_name(support::valid_utf8(given));
  status.set_path_name(name.path);
  if (name.is_chosen) status.set_title(name.path);
  return status;
}

}  // namespace

Member::Member(const std::optional<client::Target>& target, Name name, Store& store, const std::string& key)
    : name_(std::move(name)), history_(first_status(target ? target->name() : name_.path, name_), store, key) {
  if (target) {
    follow(*target);
  } else {
    history_.failed(name_.path + " is not running", v1::LINK_DOWN);
  }
}

Member::Member(const std::string& recording, Name name)
    : name_(std::move(name)),
      own_store_(std::make_unique<Store>()),
      history_(first_status(recording, name_), *own_store_, recording),
      run_(std::make_shared<const v1::History>(client::read_recording(recording))),
      run_expires_(base::kForever) {
  history_.load(*run_);
  if (run_->state() != v1::History::RUNNING) history_.ended(analysis::explain(*run_));
}

Member::Member(std::vector<Snapshot> files, Name name)
    : name_(std::move(name)),
      own_store_(std::make_unique<Store>()),
      history_(first_status(files.front().file, name_), *own_store_, name_.path),
      snapshots_(std::move(files)),
      run_expires_(base::kForever) {
  std::ranges::sort(snapshots_, {}, &Snapshot::unix_ns);
  snapshots_.erase(std::ranges::unique(snapshots_, {}, &Snapshot::id).begin(), snapshots_.end());
  std::vector<v1::HeapAnalysis> last_run;
  for (const Snapshot& each : snapshots_) {
    if (each.instance() == snapshots_.back().instance()) last_run.push_back(*each.analysis);
  }
  run_ = std::make_shared<const v1::History>(analysis::history_of(last_run));
  history_.load(*run_);
}

Member::~Member() {
  follower_.reset();
  history_.save();
}

std::shared_ptr<const client::Client> Member::client() const {
  if (is_file())
    throw support::Error("this needs a running service, and " + name() + " is a file", std::errc::not_supported);
  const std::lock_guard lock(mutex_);
  if (!client_) throw support::Error(name_.path + " is not running", std::errc::host_unreachable);
  return client_;
}

void Member::follow(const client::Target& target) {
  auto client = std::make_shared<const client::Client>(target);
  follower_ = std::make_unique<Follower>(client, history_, name_.is_chosen);
  history_.rename(target.name());
  const std::lock_guard lock(mutex_);
  client_ = std::move(client);
}

bool Member::is_next_run(const client::LocalProcess& process) const {
  const TargetHistory::LastRun last = history_.last_run();
  // One that ran beside the last is another instance of the program, and would hide the death. But an earlier server
  // may have moved on from the pid of the command line, to a run that is still going.
  const bool is_last = process.own_pid == last.process.pid() && !last.has_ended;
  if (!is_last && process.start_unix_ns() < last.seen_unix_ns) return false;
  if (!last.command_digest.empty()) return process.command_digest() == last.command_digest && process.has_agent();
  // No server has seen it alive, so there is only a name to go by.
  return process.is_named(last.process.name().empty() ? name_.path : last.process.name()) && process.has_agent();
}

v1::Health Member::health() {
  v1::Health health = history_.health();
  const std::vector<Snapshot> all = snapshots();
  for (const Snapshot& snapshot : all) {
    health.add_snapshots(snapshot.id());
    v1::SnapshotEntry& entry = *health.add_snapshot_entries();
    entry.set_id(snapshot.id());
    entry.set_unix_ns(snapshot.unix_ns());
    entry.set_instance(snapshot.instance());
    entry.set_file(support::valid_utf8(snapshot.file));
  }
  *health.mutable_diagnosis() = diagnose(health.status(), all);
  return health;
}

v1::Diagnosis Member::diagnose(const v1::TargetStatus& status, std::span<const Snapshot> snapshots) {
  analysis::Circumstances circumstances;
  for (const Snapshot& snapshot : snapshots) {
    if (snapshot.instance() == status.process().instance()) circumstances.snapshots.push_back(snapshot.analysis.get());
  }
  circumstances.unreachable = status.problem();
  if (status.link() == v1::LINK_UP && status.silent_ns() > kLongestSilence)
    circumstances.unreachable = "it has stopped sending samples";
  if (status.link() == v1::LINK_CONNECTING) circumstances.failed_checks.emplace_back("The server is still connecting.");
  if (const std::lock_guard lock(mutex_); support::now() < failure_expires_)
    circumstances.failed_checks.push_back(failed_snapshot_);
  return history_.diagnose(std::move(circumstances));
}

std::shared_ptr<const v1::History> Member::whole_run(const std::stop_token& stop) {
  const std::string instance = history_.status().process().instance();
  if (const std::lock_guard lock(mutex_); support::now() < run_expires_ && run_->process().instance() == instance)
    return run_;
  auto run = std::make_shared<const v1::History>(client::fetch_history(*client(), {}, stop));
  const std::lock_guard lock(mutex_);
  run_expires_ = support::now() + kRunLifetime;
  return run_ = run;
}

void Member::take_snapshot(const std::stop_token& stop) {
  const auto service = client();
  const std::lock_guard turn(snapshot_turn_);
  Snapshot taken;
  try {
    taken.analysis = std::make_shared<const v1::HeapAnalysis>(client::analyse_target(*service, stop));
  } catch (const support::Error& error) {
    if (stop.stop_requested() || error.kind() == std::errc::host_unreachable) throw;
    const std::lock_guard lock(mutex_);
    failed_snapshot_ = "The heap could not be examined: " + support::valid_utf8(error.what()) + '.';
    failure_expires_ = support::now() + kFailureLifetime;
    throw;
  }
  const std::lock_guard lock(mutex_);
  failure_expires_ = 0;
  std::erase_if(snapshots_, [&](const Snapshot& each) { return each.instance() != taken.instance(); });
  // The first stays, since it shows slow growth best.
  if (snapshots_.size() == kSnapshots) snapshots_.erase(snapshots_.begin() + 1);
  snapshots_.push_back(std::move(taken));
}

std::vector<Member::Snapshot> Member::snapshots() const {
  const v1::Process process = history_.status().process();
  const std::lock_guard lock(mutex_);
  // One of a run that the stream has yet to announce is not out of date.
  const bool is_of_earlier_run = !snapshots_.empty() && snapshots_.back().instance() != process.instance() &&
                                 snapshots_.back().analysis->heap().process().start_unix_ns() < process.start_unix_ns();
  return is_of_earlier_run ? std::vector<Snapshot>() : snapshots_;
}

}  // namespace tern::dashboards
