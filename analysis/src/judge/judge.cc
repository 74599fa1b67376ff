#include "tern/analysis/judge.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <utility>

#include "judge/growth.h"
#include "judge/strain.h"
#include "sorting.h"
#include "tern/analysis/heap_graph.h"
#include "tern/analysis/numbers.h"
#include "tern/base/settings.h"
#include "tern/support/display.h"

namespace tern::analysis {
namespace {

using support::show_bytes;
using v1::Diagnosis;
using v1::Finding;
using Findings = std::vector<Finding>;

// An all-clear must bound the rise at this many bytes a second, so that twice as much shows. A service whose memory
// swings gets one after kLongWatch all the same, with the larger figure in it.
constexpr double kSmallLeak = 4 << 10;
constexpr double kLongWatch = 300;
// Fewer samples than this, such as those of saved snapshots, show no trend.
constexpr size_t kLeastSamples = 8;
// Snapshots notice growth of this much between the first and the last.
constexpr double kLeastSnapshotGrowth = 256 << 10;
// A cause explains a limit that has been reached if it has this share of the memory.
constexpr double kExplains = 0.25;
// A leak is critical once the limit is this many seconds away.
constexpr double kImminent = 600;

std::string show_seconds(double seconds) { return support::show_time(whole(seconds * kSecond)); }
double uptime(const v1::Sample& sample) { return real(sample.uptime_ns()) / kSecond; }

bool is_any(const Finding& finding, std::initializer_list<Finding::Kind> kinds) {
  return std::ranges::count(kinds, finding.kind()) != 0;
}
bool is_growing_path(const Finding& finding) {
  return is_any(finding, {Finding::GROWING_TYPE, Finding::GROWING_GLOBAL_MAP});
}
bool is_limit(const Finding& finding) {
  return is_any(finding, {Finding::LIMIT_NEAR_LIVE_DATA, Finding::CONTAINER_NEARLY_FULL});
}
bool is_backlog(const Finding& finding) {
  return is_any(finding, {Finding::DESTRUCTOR_BACKLOG, Finding::GARBAGE_BACKLOG});
}

// The symptom becomes evidence for its cause.
void fold(const Finding& symptom, Finding& cause) {
  cause.set_severity(std::max(cause.severity(), symptom.severity()));
  std::string line = symptom.summary();
  line[0] = static_cast<char>(std::tolower(line[0]));
  line.pop_back();
  cause.add_evidence(line);
}

class Trial {
 public:
  Trial(const v1::History& history, const Circumstances& circumstances, const Gauges& gauges)
      : history_(history),
        circumstances_(circumstances),
        gauges_(gauges),
        last_(*gauges.samples.back()),
        watched_(uptime(last_) - uptime(*gauges.samples.front())),
        has_trend_(gauges.samples.size() >= kLeastSamples),
        suspects_(history.survival(), circumstances.name_site),
        growth_(gauges, suspects_) {}

  // As if the service were running.
  void decide(Diagnosis& diagnosis) const {
    diagnosis.set_unix_ns(last_.unix_ns());
    diagnosis.set_watched_ns(whole(watched_ * kSecond));
    if (has_trend_) growth_.set_rates(diagnosis);
    for (Finding& finding : find_all()) *diagnosis.add_findings() = std::move(finding);
    if (diagnosis.findings().empty()) return acquit(diagnosis);

    auto& findings = *diagnosis.mutable_findings();
    sort_down(findings, [](const Finding& each) { return std::tuple(each.severity(), each.bytes(), -each.kind()); });
    diagnosis.set_state(findings[0].severity() == Finding::CRITICAL ? Diagnosis::CRITICAL : Diagnosis::WARNING);
    std::string verdict = findings[0].summary();
    if (findings.size() > 1) {
      if (verdict.ends_with('.')) verdict.pop_back();
      verdict += " (and " + support::show_count(findings.size() - 1, "more finding") + ").";
    }
    diagnosis.set_verdict(verdict);
  }

 private:
  Findings find_all() const {
    Findings findings = find_strain(history_, gauges_, suspects_);
    std::optional<Finding> leak = find_leak();
    if (leak) add_deadline(*leak);

    // A limit that was reached by growth is mended by stopping the growth.
    if (const auto limit = std::ranges::find_if(findings, is_limit); limit != findings.end()) {
      const double enough = kExplains * real(limit->bytes());
      if (!leak || real(leak->bytes()) < enough) {
        // A climb is seen for half a minute at most, so it must fill the limit in a few of those.
        if (std::optional<Finding> climb = growth_.climb(enough / 2)) leak = std::move(climb);
      }
      const auto waste = std::ranges::find_if(findings, [&](const Finding& each) {
        return (is_backlog(each) || each.kind() == Finding::FRAGMENTATION) && real(each.bytes()) >= enough;
      });
      if (leak || waste != findings.end()) {
        fold(*limit, waste != findings.end() ? *waste : *leak);
        findings.erase(limit);
      }
    }
    // What waits for destructors grows like a leak.
    if (const auto backlog = std::ranges::find_if(findings, is_backlog);
        backlog != findings.end() && leak && leak->kind() != Finding::GROWING_GOROUTINES) {
      fold(*std::exchange(leak, std::nullopt), *backlog);
    }
    // Threads that pile up take goroutines and stacks with them.
    if (const auto blocked = std::ranges::find(findings, Finding::BLOCKED_THREADS, &Finding::kind);
        blocked != findings.end() && leak && is_any(*leak, {Finding::GROWING_GOROUTINES, Finding::GROWING_MAPPINGS}) &&
        2 * real(last_.blocked_threads()) >= real(last_.goroutines())) {
      fold(*std::exchange(leak, std::nullopt), *blocked);
    }

    Findings of_graph = find_in_snapshots(leak.has_value());
    if (leak && !merge_into_holder(*leak, of_graph)) findings.push_back(*std::move(leak));
    findings.insert(findings.end(), of_graph.begin(), of_graph.end());
    return findings;
  }

  // A leak that was found lately stands while memory rises, although noise has cast doubt on it.
  std::optional<Finding> find_leak() const {
    if (!has_trend_) return std::nullopt;
    std::optional<Finding> leak = growth_.leak();
    const int bins = static_cast<int>((growth_.may_leak() ? kLeakSeconds : kShortestLook) / kFinestBin);
    for (int back = 0; !leak && growth_.is_restless() && back < bins; ++back) {
      // With the first sample of a bin, which completes the one before.
      const Gauges earlier(history_, (std::floor(uptime(last_) / kFinestBin) - back) * kFinestBin + 1);
      if (earlier.samples.size() < kLeastSamples) break;
      const Growth then(earlier, suspects_);
      // One that has lapsed does not come back without new cause.
      if (!then.is_restless()) break;
      leak = then.leak();
      // The agent's own pages are restless for minutes, and say nothing of the managed heap.
      if (leak && leak->kind() == Finding::GROWING_HEAP && !growth_.is_heap_restless()) return std::nullopt;
    }
    return leak;
  }

  void add_deadline(Finding& leak) const {
    const double container = real(last_.container().limit_bytes());
    const bool has_limit = last_.memory_limit_bytes() != base::kNoLimit;
    if ((container == 0 && !has_limit) || leak.bytes_per_second() <= 0) return;
    // Without the garbage, which gives way and would make the figure swing.
    const double room = has_limit
                            ? real(last_.memory_limit_bytes()) - outside_heap(last_) - real(last_.heap_live_bytes())
                            : container - firm_charge(last_);
    if (room <= 0) return;
    const double seconds = room / leak.bytes_per_second();
    leak.add_evidence(std::string("it reaches ") + (has_limit ? "the memory limit" : "the container's limit") +
                      " in about " + show_seconds(seconds));
    if (seconds < kImminent) leak.set_severity(Finding::CRITICAL);
  }

  double snapshots_span() const {
    const auto& snapshots = circumstances_.snapshots;
    return snapshots.size() < kMinSnapshotsForGrowth
               ? 0
               : uptime(snapshots.back()->sample()) - uptime(snapshots.front()->sample());
  }

  Findings find_in_snapshots(bool has_leak) const {
    if (circumstances_.snapshots.empty()) return {};
    Findings findings = heap_findings(circumstances_.snapshots);
    const double age = uptime(last_) - uptime(circumstances_.snapshots.back()->sample());
    // A few seconds of growth are a burst or a warm-up if the run as a whole says so, and old growth may have ended.
    const bool knows_better =
        has_trend_ && std::isfinite(growth_.bound()) && (snapshots_span() < kLongWatch || age > kLongWatch);
    if (knows_better && !has_leak && !growth_.may_leak()) std::erase_if(findings, is_growing_path);
    for (Finding& finding : findings) {
      if (age > kLeakSeconds)
        finding.add_evidence("as of a snapshot taken " + show_seconds(age) + " before the last sample");
    }
    return findings;
  }

  // The samples tell where a leak is allocated and how fast, and a snapshot what holds it.
  bool merge_into_holder(const Finding& leak, Findings& of_graph) const {
    const bool is_of_goroutines = leak.kind() == Finding::GROWING_GOROUTINES;
    const auto is_same = [&](const Finding& each) {
      return (!leak.type().empty() && each.type() == leak.type()) ||
             (!leak.site().empty() && each.site() == leak.site());
    };
    const auto fit = [&](const Finding& each) -> double {
      if (is_of_goroutines) return each.kind() == Finding::LEAKED_GOROUTINES ? real(each.bytes()) + 1 : 0;
      if (!is_growing_path(each) &&
          !is_any(each, {Finding::STD_CONTAINER_CYCLE, Finding::UNREACHABLE_MALLOC, Finding::STALE_STACK_WORD}))
        return 0;
      if (is_same(each)) return HUGE_VAL;
      return real(each.bytes()) >= real(leak.bytes()) / 2 ? real(each.bytes()) : 0;
    };
    const auto holder = std::ranges::max_element(of_graph, {}, fit);
    if (holder == of_graph.end() || fit(*holder) == 0) return false;
    // Among several holders, one of another type may well be another leak than the site's.
    if (holder->site().empty() && (is_same(*holder) || std::ranges::count_if(of_graph, fit) == 1))
      holder->set_site(leak.site());
    holder->set_bytes_per_second(leak.bytes_per_second());
    fold(leak, *holder);
    holder->mutable_evidence()->MergeFrom(leak.evidence());
    return true;
  }

  void acquit(Diagnosis& diagnosis) const {
    if (const std::string rising = has_trend_ ? growth_.unsettled() : ""; !rising.empty()) {
      diagnosis.set_state(Diagnosis::WARMING_UP);
      return diagnosis.set_verdict(rising);
    }
    const double bound = has_trend_ ? growth_.smallest_leak() : kLeastSnapshotGrowth / std::max(snapshots_span(), 0.0);
    if (watched_ < 1)
      return diagnosis.set_verdict("There is too little to go on: no fault shows, but a leak takes time to.");
    const std::string watched = "in " + show_seconds(watched_) + " of watching";
    if (!std::isfinite(bound))
      return diagnosis.set_verdict("There is too little to go on: no fault showed " + watched +
                                   ", but a leak would not have yet.");
    if (has_trend_ && !growth_.upheaval().empty())
      return diagnosis.set_verdict("There is too little to go on: " + growth_.upheaval() +
                                   ", which would hide a leak.");
    const std::string leak = show_bytes(bound) + " a second";
    if ((has_trend_ ? growth_.best_bound() : bound) > kSmallLeak && watched_ < kLongWatch) {
      return diagnosis.set_verdict("There is too little to go on: no fault showed " + watched +
                                   ", but a leak of under " + leak + " would not have.");
    }
    if (!circumstances_.failed_checks.empty())
      return diagnosis.set_verdict("No fault showed " + watched + ", but a check did not run.");
    diagnosis.set_state(Diagnosis::WELL);
    diagnosis.set_smallest_leak_bytes_per_second(bound);
    diagnosis.set_verdict("Nothing is wrong with its memory: " + watched + ", a leak of " + leak +
                          " would have shown.");
  }

  const v1::History& history_;
  const Circumstances& circumstances_;
  const Gauges& gauges_;
  const v1::Sample& last_;
  const double watched_;
  const bool has_trend_;
  const Suspects suspects_;
  const Growth growth_;
};

}  // namespace

Diagnosis judge(const v1::History& history, const Circumstances& circumstances) {
  Diagnosis diagnosis;
  *diagnosis.mutable_process() = history.process();
  for (const std::string& check : circumstances.failed_checks) diagnosis.add_notes(check);
  if (const Gauges gauges(history); gauges.samples.empty()) {
    diagnosis.set_verdict("There is no sample to judge by yet.");
  } else {
    Trial(history, circumstances, gauges).decide(diagnosis);
  }

  const bool has_findings = !diagnosis.findings().empty();
  const auto end = [&](Diagnosis::State state, const std::string& sentence) {
    diagnosis.set_state(state);
    diagnosis.set_verdict(has_findings ? sentence + " Before that: " + diagnosis.verdict() : sentence);
  };
  if (history.state() == v1::History::DIED) {
    end(Diagnosis::DOWN, "It crashed or was killed.");
  } else if (history.state() == v1::History::EXITED) {
    if (!has_findings) {
      const bool was_well = diagnosis.state() == Diagnosis::WELL;
      diagnosis.set_state(Diagnosis::EXITED);
      diagnosis.set_verdict(
          was_well ? "It has exited, and a leak of " + show_bytes(diagnosis.smallest_leak_bytes_per_second()) +
                         " a second would have shown in the " + support::show_time(diagnosis.watched_ns()) + " before."
                   : "It has exited. Until then: " + diagnosis.verdict());
    }
  } else if (!circumstances.unreachable.empty()) {
    end(Diagnosis::DOWN, "It does not answer.");
    diagnosis.add_notes(circumstances.unreachable);
  }
  return diagnosis;
}

int urgency(Diagnosis::State state) {
  constexpr std::array kOrder{Diagnosis::WELL,    Diagnosis::WARMING_UP, Diagnosis::UNDECIDED, Diagnosis::EXITED,
                              Diagnosis::WARNING, Diagnosis::CRITICAL,   Diagnosis::DOWN};
  return static_cast<int>(std::ranges::find(kOrder, state) - kOrder.begin());
}

std::string show_finding(const Finding& finding) {
  using support::safe_line;
  std::string text =
      (finding.severity() == Finding::CRITICAL ? "critical: " : "warning: ") + safe_line(finding.summary());
  for (const std::string& line : finding.evidence()) text += "  - " + safe_line(line);
  return text + "  Next: " + safe_line(finding.next_step());
}

}  // namespace tern::analysis
