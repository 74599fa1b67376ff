#include "tern/analysis/doctor.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "sorting.h"
#include "tern/analysis/numbers.h"
#include "tern/base/settings.h"
#include "tern/support/display.h"
#include "tern/support/text.h"

namespace tern::analysis {
namespace {

using std::to_string;
using support::safe_line;
using support::show_bytes;
using v1::Finding;

// With this share of the limit in use after a cycle, the collector works nine times as hard as at GOGC=100.
constexpr double kNearLimit = 0.9;
constexpr double kThrashingCpu = 0.2;
// The default memory limit holds a process at 90% of its container.
constexpr double kNearlyFull = 0.95;
// Assists matter when they take this share of the process's CPU time, and of one processor.
constexpr double kAssistShare = 0.15;
constexpr double kAssistProcessors = 0.05;
constexpr double kLeastAssistTime = 0.2 * kSecond;

// The last minute.
struct Window {
  explicit Window(const v1::History& history) : last(*history.samples().rbegin()) {
    const double start = real(last.uptime_ns()) - real(kDoctorsWindow.count()) * kSecond;
    // What came before a change of settings says nothing about the present ones.
    const auto too_old =
        std::find_if(history.samples().rbegin(), history.samples().rend(), [&](const v1::Sample& sample) {
          return real(sample.uptime_ns()) < start || !have_same_settings(sample, last);
        });
    first = &*too_old.base();
    // A minor cycle also counts old objects that have died.
    const auto full = std::find_if(history.cycles().rbegin(), history.cycles().rend(),
                                   [](const v1::Cycle& cycle) { return !cycle.minor(); });
    live = real(last.heap_live_bytes());
    if (full != history.cycles().rend()) live = std::min(live, survivors(*full));
    // The pacer also takes holes and a margin off the limit. Its goal shows how much.
    if (!history.cycles().empty() && history.cycles().rbegin()->trigger() == v1::TRIGGER_MEMORY_LIMIT) {
      const auto& cycle = *history.cycles().rbegin();
      const double goal = real(std::max(cycle.heap_goal_bytes(), last.next_gc_bytes()));
      if (first->uptime_ns() <= cycle.start_ns())
        unusable = std::max(real(last.memory_limit_bytes()) - outside_heap(last) - goal, 0.0);
    }
  }

  template <typename Field>
  double change(Field field) const {
    return real((last.*field)()) - real((first->*field)());
  }
  double length() const { return change(&v1::Sample::uptime_ns); }
  double gc_cpu() const { return share(change(&v1::Sample::gc_cpu_total_ns), length() * last.procs()); }
  double container_limit() const { return real(last.container().limit_bytes()); }

  std::string describe_work() const {
    return support::format(
        "in the last %s: %.1f cycles a second, %s of the CPU in the collector, %s allocated a second",
        support::show_time(whole(length())).c_str(), share(change(&v1::Sample::num_gc), length() / kSecond),
        support::show_share(gc_cpu()).c_str(),
        show_bytes(share(change(&v1::Sample::total_alloc_bytes), length() / kSecond)).c_str());
  }

  const v1::Sample& last;
  const v1::Sample* first;
  double live = 0;
  double unusable = 0;
};

// As GOMEMLIMIT spells it.
std::string in_mebibytes(double bytes) { return to_string(whole(std::ceil(bytes / kMebibyte))) + "MiB"; }

Finding make_finding(Finding::Kind kind, bool critical, double bytes, const std::string& summary) {
  Finding finding;
  finding.set_kind(kind);
  finding.set_severity(critical ? Finding::CRITICAL : Finding::WARNING);
  finding.set_bytes(whole(std::max(bytes, 0.0)));
  finding.set_summary(summary);
  return finding;
}

std::optional<Finding> limit_near_live_data(const Window& window) {
  const double limit = real(window.last.memory_limit_bytes());
  const double outside = outside_heap(window.last);
  const double needed = window.live + window.unusable + outside;
  if (window.last.memory_limit_bytes() == base::kNoLimit || needed < kNearLimit * limit) return std::nullopt;
  const bool thrashes = window.gc_cpu() >= kThrashingCpu;
  Finding finding = make_finding(
      Finding::LIMIT_NEAR_LIVE_DATA, thrashes || needed >= limit, needed,
      "Live data needs " + show_bytes(needed) + " of the memory limit's " + show_bytes(limit) +
          (thrashes ? ", and the collector is thrashing." : ", which leaves the collector almost no room."));
  finding.add_evidence(show_bytes(window.live) + " of managed objects are live, and " + show_bytes(outside) +
                       " is in malloc, stacks and tables");
  if (window.unusable > 0)
    finding.add_evidence(show_bytes(window.unusable) + " goes to fragmentation and the pacer's margin");
  if (window.length() > 0) finding.add_evidence(window.describe_work());
  const double wanted = needed + window.live / 2 + 8 * kMebibyte;
  const bool fits = window.container_limit() == 0 || wanted <= kNearLimit * window.container_limit();
  finding.set_next_step(
      (fits ? "Raise GOMEMLIMIT to " + in_mebibytes(wanted)
            : "Give the container " + in_mebibytes(wanted / kNearLimit) + ", and let GOMEMLIMIT follow it") +
      ", or find what holds the memory with `tern rss` and `tern heap`.");
  return finding;
}

std::optional<Finding> goal_above_container_limit(const Window& window) {
  const v1::Sample& now = window.last;
  const double limit = window.container_limit();
  const double peak = real(now.next_gc_bytes()) + outside_heap(now);
  // Under a lower memory limit, the goal passes the container's only with live data, which is another finding.
  if (limit == 0 || now.total_alloc_bytes() == 0 || peak <= limit || real(now.memory_limit_bytes()) < limit) {
    return std::nullopt;
  }
  const bool has_limit = now.memory_limit_bytes() != base::kNoLimit;
  const bool has_goal = has_limit || now.gc_percent() >= 0;
  Finding finding = make_finding(Finding::GOAL_ABOVE_CONTAINER_LIMIT, true, has_goal ? peak : limit,
                                 (has_goal ? "The heap's goal takes the process to " + show_bytes(peak) + ", above"
                                           : "The heap has no goal, and will pass") +
                                     " the container's limit of " + show_bytes(limit) + ", where the kernel kills it.");
  finding.add_evidence("GOGC is " + support::show_gc_percent(now.gc_percent()) + ", and GOMEMLIMIT is " +
                       support::show_memory_limit(now.memory_limit_bytes()));
  finding.add_evidence("the heap holds " + show_bytes(now.heap_alloc_bytes()) + ", of which the last cycle marked " +
                       show_bytes(now.heap_live_bytes()) + "; " + show_bytes(outside_heap(now)) + " is outside it");
  finding.set_next_step(
      "Unset GOMEMLIMIT, which then is 90% of the container's limit; until the next start, `tern set "
      "TARGET memlimit=90%` does the same.");
  return finding;
}

std::optional<Finding> container_nearly_full(const Window& window) {
  const double limit = window.container_limit();
  const double charge = firm_charge(window.last);
  if (limit == 0 || charge < kNearlyFull * limit) return std::nullopt;
  const v1::Container& container = window.last.container();
  Finding finding = make_finding(Finding::CONTAINER_NEARLY_FULL, true, charge,
                                 "The container holds " + show_bytes(charge) + " of its " + show_bytes(limit) +
                                     " in memory that the kernel cannot take back.");
  finding.add_evidence(show_bytes(container.anonymous_bytes()) + " is anonymous memory, and this process has " +
                       show_bytes(own_memory(window.last)) + " of that");
  finding.add_evidence(show_bytes(container.shared_bytes()) + " is tmpfs and shared memory, and " +
                       show_bytes(container.kernel_bytes()) + " is the kernel's");
  finding.set_next_step(
      "See where it is with `tern rss`. Give the container more, or lower GOMEMLIMIT by what others use.");
  return finding;
}

std::optional<Finding> assist_stalls(const Window& window) {
  const double assists = window.change(&v1::Sample::gc_assist_cpu_total_ns);
  const double of_process = std::min(share(assists, window.change(&v1::Sample::cpu_total_ns)), 1.0);
  if (assists < std::max(kLeastAssistTime, kAssistProcessors * window.length()) || of_process < kAssistShare) {
    return std::nullopt;
  }
  Finding finding = make_finding(Finding::ASSIST_STALLS, false, 0,
                                 "Allocation outruns the collector, so goroutines spend " +
                                     support::show_share(of_process) + " of the process's CPU time helping it.");
  finding.add_evidence("assists took " + support::show_time(whole(assists)) + " of CPU time");
  finding.add_evidence(window.describe_work());
  const double goal = real(window.last.next_gc_bytes());
  const bool is_limited = goal + outside_heap(window.last) > kNearLimit * real(window.last.memory_limit_bytes());
  const std::string setting = is_limited || window.last.gc_percent() < 0
                                  ? "memlimit=" + in_mebibytes(real(window.last.memory_limit_bytes()) + goal)
                                  : "gogc=" + to_string(std::max<int64_t>(int64_t{2} * window.last.gc_percent(), 100));
  finding.set_next_step("See what more memory would buy with `tern whatif TARGET " + setting +
                        "`, or what allocates with `tern profile TARGET allocs`.");
  return finding;
}

}  // namespace

v1::Diagnosis diagnose(const v1::History& history) {
  v1::Diagnosis diagnosis;
  *diagnosis.mutable_process() = history.process();
  if (history.samples().empty()) {
    diagnosis.set_verdict("There is no sample to judge by yet.");
    return diagnosis;
  }
  const Window window(history);
  const auto add = [&](const std::optional<Finding>& finding) {
    if (finding) *diagnosis.add_findings() = *finding;
    return finding.has_value();
  };
  // A full container and assists are symptoms of the first two, with the same cure.
  const bool is_squeezed = add(limit_near_live_data(window));
  const bool is_unguarded = add(goal_above_container_limit(window));
  if (!is_squeezed && !is_unguarded) add(container_nearly_full(window));
  if (!is_squeezed) add(assist_stalls(window));
  conclude(diagnosis);
  return diagnosis;
}

void conclude(v1::Diagnosis& diagnosis) {
  auto& findings = *diagnosis.mutable_findings();
  sort_down(findings, [](const Finding& each) { return std::tuple(each.severity(), each.bytes(), -each.kind()); });
  if (findings.empty()) return diagnosis.set_verdict("Nothing is wrong with its memory, as far as the doctor can see.");
  std::string verdict = findings[0].summary();
  if (findings.size() > 1) {
    if (verdict.ends_with('.')) verdict.pop_back();
    verdict +=
        " (and " + to_string(findings.size() - 1) + (findings.size() == 2 ? " more finding)." : " more findings).");
  }
  diagnosis.set_verdict(verdict);
}

std::string show_finding(const Finding& finding) {
  std::string text =
      (finding.severity() == Finding::CRITICAL ? "critical: " : "warning: ") + safe_line(finding.summary());
  for (const std::string& line : finding.evidence()) text += "  - " + safe_line(line);
  return text + "  Next: " + safe_line(finding.next_step());
}

}  // namespace tern::analysis
