#include <algorithm>
#include <memory>
#include <thread>

#include "progress.h"
#include "tern/analysis/heap_graph.h"
#include "tern/analysis/judge.h"
#include "tern/client/history_source.h"
#include "tern/client/snapshot_source.h"
#include "tern/proto/json.h"
#include "tern/support/display.h"
#include "tern/support/error.h"
#include "tern/support/text.h"
#include "verb.h"

namespace tern::cli {
namespace {

constexpr int kHasFindings = 3;
constexpr int kNoAllClear = 4;
constexpr size_t kSnapshots = 4;
constexpr std::chrono::seconds kBetweenLooks{5};

struct Arguments {
  std::vector<std::string> sources;
  std::chrono::nanoseconds interval = std::chrono::seconds(2);
  std::chrono::nanoseconds wait{};
  bool quick = false;
  bool json = false;
};

std::string show(const v1::Diagnosis& diagnosis) {
  std::string text = support::safe_line(diagnosis.verdict());
  for (const v1::Finding& finding : diagnosis.findings()) text += '\n' + analysis::show_finding(finding);
  for (const std::string& note : diagnosis.notes()) text += '\n' + support::safe_line(note);
  return text;
}

bool is_open(const v1::Diagnosis& diagnosis) {
  return diagnosis.state() == v1::Diagnosis::UNDECIDED || diagnosis.state() == v1::Diagnosis::WARMING_UP;
}

v1::Diagnosis judge_with(const v1::History& history, std::span<const v1::HeapAnalysis> analyses,
                         analysis::Circumstances circumstances) {
  for (const v1::HeapAnalysis& analysis : analyses) circumstances.snapshots.push_back(&analysis);
  v1::Diagnosis diagnosis = analysis::judge(history, circumstances);
  if (!analyses.empty()) diagnosis.mutable_notes()->MergeFrom(analyses.back().heap().notes());
  return diagnosis;
}

v1::Diagnosis diagnose_snapshots(const std::vector<std::string>& paths) {
  std::vector<v1::HeapAnalysis> analyses;
  for (const std::string& path : paths) {
    const Progress progress("Reading a snapshot");
    analyses.push_back(analysis::analyse_file(path));
    if (analyses.back().heap().process().instance() != analyses[0].heap().process().instance()) {
      throw support::Error(path + " and " + paths[0] + " are of different runs; `tern diff` can compare those");
    }
  }
  std::ranges::sort(analyses, {}, [](const v1::HeapAnalysis& analysis) { return analysis.sample().uptime_ns(); });
  analysis::Circumstances circumstances;
  if (analyses.size() < analysis::kMinSnapshotsForGrowth)
    circumstances.failed_checks.emplace_back("Growth was not checked: that takes three snapshots.");
  return judge_with(analysis::history_of(analyses), analyses, circumstances);
}

std::vector<v1::HeapAnalysis> take_snapshots(const client::Client& client, std::chrono::nanoseconds interval,
                                             std::vector<std::string>& failed_checks) {
  const Progress progress("Watching the heap", (kSnapshots - 1) * interval);
  std::vector<v1::HeapAnalysis> analyses;
  try {
    for (auto next = std::chrono::steady_clock::now(); analyses.size() < kSnapshots; next += interval) {
      std::this_thread::sleep_until(next);
      analyses.push_back(client::analyse_target(client));
    }
  } catch (const support::Error& error) {
    failed_checks.push_back((analyses.empty() ? "The heap's graph was not checked: " : "A snapshot failed: ") +
                            support::valid_utf8(error.what()) + '.');
  }
  return analyses;
}

v1::Diagnosis diagnose_service(const Arguments& arguments, analysis::Circumstances circumstances) {
  const client::Client client{client::Target(arguments.sources[0])};
  v1::History history = client::fetch_history(client);
  // If the service ends meanwhile, what it last said is all there is.
  const auto refresh = [&] {
    try {
      v1::History later = client::fetch_history(client);
      if (later.process().instance() != history.process().instance()) throw support::Error("it was restarted");
      history = std::move(later);
    } catch (const support::Error& error) {
      circumstances.unreachable = "It went away while the doctor watched: " + support::valid_utf8(error.what()) + '.';
    }
  };
  if (arguments.wait.count() > 0) {
    const Progress progress("Waiting for enough to go on", arguments.wait);
    const auto start = std::chrono::steady_clock::now();
    const auto left = [&] { return arguments.wait - (std::chrono::steady_clock::now() - start); };
    while (left().count() > 0 && is_open(analysis::judge(history, circumstances))) {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(left(), kBetweenLooks));
      refresh();
    }
  }
  std::vector<v1::HeapAnalysis> analyses;
  if (!arguments.quick && circumstances.unreachable.empty()) {
    analyses = take_snapshots(client, arguments.interval, circumstances.failed_checks);
    std::erase_if(analyses, [&](const v1::HeapAnalysis& analysis) {
      return analysis.heap().process().instance() != history.process().instance();
    });
    refresh();
  }
  v1::Diagnosis diagnosis = judge_with(history, analyses, circumstances);
  if (is_open(diagnosis) && circumstances.failed_checks.empty() && arguments.wait.count() == 0)
    diagnosis.add_notes("With --wait 5m, the doctor watches until it can tell.");
  return diagnosis;
}

v1::Diagnosis examine(const Arguments& arguments) {
  const std::string& source = arguments.sources[0];
  const bool is_file = arguments.sources.size() > 1 || client::names_a_file(source);
  if (arguments.sources.size() > 1 || (is_file && analysis::is_snapshot_file(source)))
    return diagnose_snapshots(arguments.sources);
  const analysis::Circumstances circumstances{.name_site = analysis::make_site_namer()};
  return is_file ? analysis::judge(client::read_recording(source), circumstances)
                 : diagnose_service(arguments, circumstances);
}

void run(const Arguments& arguments) {
  const v1::Diagnosis diagnosis = examine(arguments);
  output(arguments.json ? proto::to_json(diagnosis) + '\n' : show(diagnosis));
  if (!diagnosis.findings().empty()) throw Exit{kHasFindings};
  if (diagnosis.state() != v1::Diagnosis::WELL) throw Exit{kNoAllClear};
}

}  // namespace

Verb doctor_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "doctor",
      .summary = "Say what is wrong with a service's memory, with the evidence and the next step",
      .details = R"(The exit status is 0 for an all-clear, 3 with findings, and 4 with neither: the service is too young
or still warming up, a check did not run, or it has ended.

Examples:
  tern doctor $(pidof cache)
  tern doctor first.snapshot second.snapshot third.snapshot
  tern doctor $(pidof cache) --json | jq '.findings[].kind')",
      .options = {{"SOURCE", "", std::string(client::kSourceHelp) + "; or snapshots of one run", &arguments->sources},
                  {"--interval", "TIME", "Between the four snapshots of a running service; by default 2s",
                   &arguments->interval},
                  {"--quick", "", "Take no snapshot, and judge by what the agent has kept", &arguments->quick},
                  {"--wait", "TIME", "If it is too soon to tell, keep watching for up to this long", &arguments->wait},
                  {"--json", "", "Print the diagnosis as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
