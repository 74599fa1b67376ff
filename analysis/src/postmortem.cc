#include "tern/analysis/postmortem.h"

#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "sites.h"
#include "sorting.h"
#include "spelling.h"
#include "tern/analysis/judge.h"
#include "tern/analysis/ledger_rows.h"
#include "tern/analysis/numbers.h"
#include "tern/support/cgroup_charge.h"
#include "tern/support/display.h"
#include "tern/support/machine.h"

namespace tern::analysis {
namespace {

using support::show_bytes;

using Entries = google::protobuf::RepeatedPtrField<v1::Census::Entry>;
using Growths = google::protobuf::RepeatedPtrField<v1::Postmortem::Growth>;
using v1::Postmortem;

// Above the default memory limit, at which a healthy service may stay for good.
constexpr double kFull = 0.93;
// A little below that limit, and the share of the heap's goal at which live data leaves no room under it.
constexpr double kAtDefaultLimit = 0.85;
constexpr double kNoRoom = 0.97;
// More than a recorder writes. A made-up file must not cost minutes.
constexpr int kMostEntries = 64;

// Nothing if the cgroup is gone, or is another machine's.
std::optional<bool> cgroup_counts_a_kill(const v1::Origin& origin, const v1::Sample& last) {
  struct stat status{};
  if (origin.boot_id() != support::boot_id() || !last.has_container() || stat(origin.cgroup().c_str(), &status) != 0 ||
      status.st_ino != origin.cgroup_inode()) {
    return std::nullopt;
  }
  const auto now = support::read_cgroup_charge(origin.cgroup());
  return now ? std::optional(now->oom_kills > last.container().oom_kills()) : std::nullopt;
}

// Whether the container was full by the time that the next sample was due.
bool was_filling_up(const Postmortem& report) {
  const auto& samples = report.samples();
  const v1::Sample& last = *samples.rbegin();
  const v1::Sample& before = samples[std::max(samples.size() - 2, 0)];
  const double limit = real(last.container().limit_bytes());
  return limit > 0 && firm_charge(last) + std::max(firm_charge(last) - firm_charge(before), 0.0) >= kFull * limit;
}

// The memory limit holds such a process still until the CPU limiter lifts it. It then fills the rest between samples.
bool was_about_to_break_out(const v1::Sample& last) {
  const double limit = real(last.container().limit_bytes());
  return limit > 0 && firm_charge(last) >= kAtDefaultLimit * limit && last.next_gc_bytes() != 0 &&
         real(last.heap_live_bytes()) >= kNoRoom * real(last.next_gc_bytes());
}

Postmortem::Cause find_cause(const v1::History& history, const Postmortem& report) {
  if (history.state() == v1::History::RUNNING) return Postmortem::STILL_RUNNING;
  if (history.state() == v1::History::EXITED) return Postmortem::EXITED;
  if (const auto killed = cgroup_counts_a_kill(history.origin(), *report.samples().rbegin())) {
    return *killed ? Postmortem::OUT_OF_MEMORY : Postmortem::KILLED_OR_CRASHED;
  }
  const bool was_doomed = was_filling_up(report) || was_about_to_break_out(*report.samples().rbegin());
  return was_doomed ? Postmortem::PROBABLY_OUT_OF_MEMORY : Postmortem::KILLED_OR_CRASHED;
}

void add_growth(const std::string& name, const std::string& site, double before, double after, Growths& growths) {
  auto same = std::find_if(growths.begin(), growths.end(),
                           [&](const auto& growth) { return growth.name() == name && growth.site() == site; });
  Postmortem::Growth& growth = same != growths.end() ? *same : *growths.Add();
  growth.set_name(name);
  growth.set_site(site);
  growth.set_bytes(whole(std::max(real(growth.bytes()) + after, 0.0)));
  growth.set_grown_bytes(whole(real(growth.grown_bytes()) + after - before));
}

void sort_by_growth(Growths& growths) {
  growths.erase(std::remove_if(growths.begin(), growths.end(), [](const auto& each) { return each.bytes() == 0; }),
                growths.end());
  sort_down(growths, [](const auto& each) { return std::pair(each.grown_bytes(), each.bytes()); });
}

void compare_ledgers(Postmortem& report) {
  const std::vector<LedgerRow> before = ledger_rows(report.samples(0).ledger());
  const std::vector<LedgerRow> after = ledger_rows(report.samples().rbegin()->ledger());
  for (size_t i = 0; i < after.size(); ++i) {
    add_growth(after[i].name, "", real(before[i].bytes), real(after[i].bytes), *report.mutable_ledger());
  }
  sort_by_growth(*report.mutable_ledger());
}

void compare_censuses(const v1::History& history, Postmortem& report) {
  const auto& censuses = history.censuses();
  if (censuses.empty()) return;
  // The one in force at the first sample.
  const auto later = std::find_if(std::next(censuses.begin()), censuses.end(), [&](const v1::Census& census) {
    return real(census.uptime_ns()) > real(report.samples(0).uptime_ns()) + kSecond / 2;
  });
  SiteNames names;
  const auto add = [&](const v1::Census& census, bool is_last) {
    const auto add_entries = [&](const Entries& entries, Growths& growths) {
      for (int i = 0; i < std::min(entries.size(), kMostEntries); ++i) {
        const double bytes = real(entries[i].bytes());
        add_growth(plain_type(entries[i].type()), names.name(census, entries[i]), is_last ? 0 : bytes,
                   is_last ? bytes : 0, growths);
      }
    };
    add_entries(census.types(), *report.mutable_types());
    add_entries(census.sites(), *report.mutable_sites());
  };
  add(*std::prev(later), false);
  add(*censuses.rbegin(), true);
  sort_by_growth(*report.mutable_types());
  sort_by_growth(*report.mutable_sites());
  for (const std::string& note : names.notes()) report.add_notes(note);
}

// Why memory ran out, as the end of a sentence.
std::string blame(const Postmortem& report) {
  const v1::Sample& first = report.samples(0);
  const v1::Sample& last = *report.samples().rbegin();
  const double own = own_memory(last);
  if (own < firm_charge(last) / 2) {
    return "it had only " + show_bytes(own) + " of the container's " + show_bytes(firm_charge(last)) +
           ", and the rest was other processes', tmpfs or the kernel's";
  }
  if (report.ledger().empty() || report.ledger(0).grown_bytes() < whole(own / 10)) {
    return "memory had been steady at " + show_bytes(last.resident_bytes()) + ", so look for a sudden large allocation";
  }
  const Postmortem::Growth& row = report.ledger(0);
  const bool is_unguarded = std::ranges::any_of(report.findings(), [](const v1::Finding& finding) {
    return finding.kind() == v1::Finding::GOAL_ABOVE_CONTAINER_LIMIT;
  });
  std::string text = (row.name() == "live" ? "live data" : row.name()) + " grew by " + show_bytes(row.grown_bytes()) +
                     " in " + support::show_time(whole(real(last.uptime_ns()) - real(first.uptime_ns())));
  if (row.name() == "garbage" && is_unguarded) return text + ", because the heap's goal was above that limit";
  const auto site = std::find_if(report.sites().begin(), report.sites().end(), [&](const Postmortem::Growth& each) {
    return each.name() == "malloc" ? row.name() == "malloc" : row.name() == "live" || row.name() == "garbage";
  });
  if (site == report.sites().end() || site->grown_bytes() < row.grown_bytes() / 4) return text;
  return text + ", led by " + (site->name() == "malloc" ? "blocks" : site->name()) + " from " + site->site();
}

std::string write_verdict(const Postmortem& report) {
  const v1::Sample& last = *report.samples().rbegin();
  const std::string& name = report.process().name();
  const std::string after = support::show_time(last.uptime_ns());
  const std::string resident = show_bytes(last.resident_bytes()) + " resident";
  const std::string limit = show_bytes(last.container().limit_bytes());
  const bool has_limit = last.container().limit_bytes() != 0;
  const std::string where = has_limit ? " at its container's limit of " + limit : "";
  switch (report.cause()) {
    case Postmortem::STILL_RUNNING:
      return name + " is still running, after " + after + ", with " + resident + '.';
    case Postmortem::EXITED:
      return name + " exited by itself after " + after + ", with " + resident + '.';
    case Postmortem::OUT_OF_MEMORY:
      return "The kernel's OOM killer ended " + name + where + ": " + blame(report) + '.';
    case Postmortem::PROBABLY_OUT_OF_MEMORY:
      return "The kernel's OOM killer probably ended " + name + where + ": " + blame(report) + '.';
    default:
      return name + " crashed or was killed by a signal after " + after + ", with " + resident +
             (has_limit ? " in a container of " + limit : "") + " and no sign of an OOM kill.";
  }
}

}  // namespace

Postmortem explain(const v1::History& history, std::chrono::nanoseconds span) {
  Postmortem report;
  *report.mutable_process() = history.process();
  if (history.samples().empty()) {
    report.set_verdict("There is no sample to judge by.");
    report.set_state(judge(history).state());
    return report;
  }
  const double start = real(history.samples().rbegin()->uptime_ns()) - real(span.count());
  for (const v1::Sample& sample : history.samples()) {
    if (real(sample.uptime_ns()) >= start) *report.add_samples() = sample;
  }
  report.set_cause(find_cause(history, report));
  const v1::Diagnosis diagnosis = judge(history, {.name_site = make_site_namer()});
  *report.mutable_findings() = diagnosis.findings();
  report.set_state(diagnosis.state());
  compare_ledgers(report);
  compare_censuses(history, report);
  report.set_verdict(write_verdict(report));
  if (report.cause() == Postmortem::OUT_OF_MEMORY && !was_filling_up(report)) {
    report.add_notes(
        "The last sample was well under any limit, so memory rose within a second, or the kill that the cgroup counts "
        "was another process's.");
  }
  if (history.damaged_frames() != 0) {
    report.add_notes(std::to_string(history.damaged_frames()) +
                     " of the recording's frames are damaged, and were left out.");
  }
  return report;
}

}  // namespace tern::analysis
