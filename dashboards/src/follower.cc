#include "follower.h"

#include "tern/analysis/postmortem.h"
#include "tern/support/error.h"
#include "tern/support/machine.h"
#include "tern/support/notify.h"

namespace tern::dashboards {
namespace {

using namespace std::chrono_literals;

constexpr base::Nanos kSurveyInterval = 5 * base::kSecond;
constexpr auto kSurveyorsRest = 250ms;
// A process counts as gone when its first thread has, and lets go of its recording when its last one has.
constexpr auto kReleasePoll = 20ms;
constexpr int kMostReleasePolls = 250;
// A program may rewrite its arguments after its agent has started, as Redis does.
constexpr uint64_t kSamplesPerCommand = 10;

}  // namespace

Follower::Follower(std::shared_ptr<const client::Client> client, TargetHistory& history, bool may_return)
    : client_(std::move(client)),
      history_(history),
      may_return_(may_return),
      inquest_(client_->target()),
      follower_([this](const std::stop_token& stop) { follow(stop); }),
      surveyor_([this](const std::stop_token& stop) { survey(stop); }) {}

void Follower::follow(const std::stop_token& stop) {
  stop_ = stop;
  if (!client_->target().locate()) take_over_recording();
  client::watch(*client_, *this, stop, history_.position());
  has_finished_ = true;
}

// Apart from the stream, since naming sites from a large program's files takes seconds.
void Follower::survey(const std::stop_token& stop) {
  for (base::Nanos due = 0; !stop.stop_requested() && !has_finished_; client::rest(kSurveyorsRest, stop)) {
    try {
      history_.prepare_site_names();
      if (support::now() < due || history_.status().link() != v1::LINK_UP) continue;
      due = support::now() + kSurveyInterval;
      v1::StatsResponse stats = client_->stats(stop, false, true);
      history_.surveyed(stats.process(), std::move(*stats.mutable_survival()));
      history_.diagnose({});  // So that a finding's site has its name before anybody looks.
    } catch (const support::Error&) {
      continue;  // The stream tells why a target does not answer.
    }
  }
}

// The pid was dead from the start, so its recording is all there is.
void Follower::take_over_recording() {
  const v1::Process known = history_.status().process();
  const auto recording = inquest_.find(client_->target().pid(), "").recording;
  if (!recording || recording->process().start_unix_ns() <= known.start_unix_ns()) return;
  history_.load(*recording, !known.instance().empty());
  history_.ended(analysis::explain(*recording));
}

void Follower::note_command() {
  const auto process = client_->target().is_pid() ? client::LocalProcess::find(client_->target().pid()) : std::nullopt;
  if (const std::string digest = process ? process->command_digest() : ""; !digest.empty())
    history_.set_command_digest(digest);
}

void Follower::connected(const v1::Process& process, bool restarted) {
  if (restarted) explain_ending(false);  // A supervisor may be quicker than the next attempt to connect.
  has_connected_ = true;
  said_goodbye_ = false;
  inquest_.note_recorder(client_->target().is_pid() ? client_->target().pid() : process.pid());
  note_command();
  history_.connected(process, restarted);
}

void Follower::received(const v1::WatchResponse& batch) {
  if (!batch.samples().empty() && batch.samples().rbegin()->number() % kSamplesPerCommand == 0) note_command();
  history_.received(batch);
}

void Follower::failed(const client::Failure& failure) {
  const std::string before = history_.status().problem();
  const bool has_exited = failure.kind == client::Failure::Kind::exited;
  said_goodbye_ = said_goodbye_ || failure.said_goodbye;
  explain_ending(has_exited && has_connected_);
  history_.failed(failure.message, has_exited && !may_return_ ? v1::LINK_ENDED : v1::LINK_DOWN);
  if (const std::string after = history_.status().problem(); after != before) support::notify(after);
}

void Follower::explain_ending(bool is_gone) {
  const v1::TargetStatus status = history_.status();
  if (!status.has_process() || status.ending() != v1::Postmortem::CAUSE_UNSPECIFIED) return;
  const auto find = [&] { return inquest_.find(status.process().pid(), status.process().instance()); };
  Inquest::Result found = find();
  for (int polls = 0; is_gone && !found.recording && found.is_recording && polls < kMostReleasePolls; ++polls) {
    client::rest(kReleasePoll, stop_);
    found = find();
  }
  if (found.recording) return history_.ended(analysis::explain(*found.recording));
  if (!is_gone) return;
  v1::History run = history_.run();
  run.set_state(said_goodbye_ ? v1::History::EXITED : v1::History::DIED);
  v1::Postmortem report = analysis::explain(run);
  if (!said_goodbye_) report.add_notes("It left no recording here. Without one, a call of exit looks like a crash.");
  if (report.cause() != v1::Postmortem::CAUSE_UNSPECIFIED) history_.ended(std::move(report));
}

}  // namespace tern::dashboards
