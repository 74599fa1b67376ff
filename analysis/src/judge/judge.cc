#include "tern/analysis/judge.h"

#include <algorithm>
#include <array>

#include "tern/analysis/doctor.h"
#include "tern/analysis/heap_graph.h"

namespace tern::analysis {

using v1::Diagnosis;

Diagnosis judge(const v1::History& history, const Circumstances& circumstances) {
  Diagnosis diagnosis = diagnose(history);
  std::vector<v1::HeapAnalysis> snapshots;
  for (const v1::HeapAnalysis* snapshot : circumstances.snapshots) snapshots.push_back(*snapshot);
  for (const v1::Finding& finding : heap_findings(snapshots)) *diagnosis.add_findings() = finding;
  conclude(diagnosis);
  if (!diagnosis.findings().empty()) {
    diagnosis.set_state(diagnosis.findings(0).severity() == v1::Finding::CRITICAL ? Diagnosis::CRITICAL
                                                                                  : Diagnosis::WARNING);
  } else if (history.state() == v1::History::EXITED) {
    diagnosis.set_state(Diagnosis::EXITED);
  }
  if (history.state() == v1::History::DIED || !circumstances.unreachable.empty()) diagnosis.set_state(Diagnosis::DOWN);
  return diagnosis;
}

void thin(v1::History& history) {
  constexpr int kKept = 1024;
  history.mutable_samples()->DeleteSubrange(0, std::max(history.samples_size() - kKept, 0));
  history.mutable_cycles()->DeleteSubrange(0, std::max(history.cycles_size() - kKept, 0));
}

int urgency(Diagnosis::State state) {
  constexpr std::array kOrder{Diagnosis::WELL,    Diagnosis::WARMING_UP, Diagnosis::UNDECIDED, Diagnosis::EXITED,
                              Diagnosis::WARNING, Diagnosis::CRITICAL,   Diagnosis::DOWN};
  return static_cast<int>(std::ranges::find(kOrder, state) - kOrder.begin());
}

}  // namespace tern::analysis
