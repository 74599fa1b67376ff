#include "tern/analysis/doctor.h"

#include <algorithm>
#include <memory>
#include <thread>

#include "progress.h"
#include "tern/analysis/heap_graph.h"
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
constexpr size_t kSnapshots = 4;

struct Arguments {
  std::vector<std::string> sources;
  std::chrono::nanoseconds interval = std::chrono::seconds(2);
  bool quick = false;
  bool json = false;
};

std::string show(const v1::Diagnosis& diagnosis) {
  std::string text = support::safe_line(diagnosis.verdict());
  for (const v1::Finding& finding : diagnosis.findings()) text += '\n' + analysis::show_finding(finding);
  for (const std::string& note : diagnosis.notes()) text += '\n' + support::safe_line(note);
  return text;
}

void add_heap_findings(std::span<const v1::HeapAnalysis> analyses, v1::Diagnosis& diagnosis) {
  for (v1::Finding& finding : analysis::heap_findings(analyses)) *diagnosis.add_findings() = std::move(finding);
  if (!analyses.empty()) diagnosis.mutable_notes()->MergeFrom(analyses.back().heap().notes());
  if (!analyses.empty() && analyses.size() < analysis::kMinSnapshotsForGrowth)
    diagnosis.add_notes("Growth was not checked: that takes three snapshots.");
  analysis::conclude(diagnosis);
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
  v1::Diagnosis diagnosis = analysis::diagnose(analysis::history_of(analyses));
  add_heap_findings(analyses, diagnosis);
  return diagnosis;
}

v1::Diagnosis examine(const Arguments& arguments) {
  const std::string& source = arguments.sources[0];
  if (arguments.sources.size() > 1 || (client::names_a_file(source) && analysis::is_snapshot_file(source)))
    return diagnose_snapshots(arguments.sources);
  v1::Diagnosis diagnosis = analysis::diagnose(client::load_history(source, analysis::kDoctorsWindow));
  if (arguments.quick || client::names_a_file(source)) return diagnosis;

  const client::Client client{client::Target(source)};
  const Progress progress("Watching the heap", (kSnapshots - 1) * arguments.interval);
  std::vector<v1::HeapAnalysis> analyses;
  try {
    for (auto next = std::chrono::steady_clock::now(); analyses.size() < kSnapshots; next += arguments.interval) {
      std::this_thread::sleep_until(next);
      analyses.push_back(client::analyse_target(client));
    }
  } catch (const support::Error& error) {
    diagnosis.add_notes(std::string(analyses.empty() ? "The heap's graph was not checked: " : "A snapshot failed: ") +
                        support::valid_utf8(error.what()) + '.');
  }
  add_heap_findings(analyses, diagnosis);
  return diagnosis;
}

void run(const Arguments& arguments) {
  const v1::Diagnosis diagnosis = examine(arguments);
  output(arguments.json ? proto::to_json(diagnosis) + '\n' : show(diagnosis));
  if (!diagnosis.findings().empty()) throw Exit{kHasFindings};
}

}  // namespace

Verb doctor_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "doctor",
      .summary = "Say what is wrong with a service's memory, with the evidence and the next step",
      .details = R"(The exit status is 0 if it finds nothing, and 3 if it does.

Examples:
  tern doctor $(pidof cache)
  tern doctor first.snapshot second.snapshot third.snapshot
  tern doctor $(pidof cache) --json | jq '.findings[].kind')",
      .options = {{"SOURCE", "", std::string(client::kSourceHelp) + "; or snapshots of one run", &arguments->sources},
                  {"--interval", "TIME", "Between the four snapshots of a running service; by default 2s",
                   &arguments->interval},
                  {"--quick", "", "Take no snapshot, and judge only by cycles and samples", &arguments->quick},
                  {"--json", "", "Print the diagnosis as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
