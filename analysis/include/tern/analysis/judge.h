// The one verdict, for `tern doctor`, `tern postmortem`, the dashboard and the metrics.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tern/v1/analysis.pb.h"
#include "tern/v1/snapshot.pb.h"

namespace tern::analysis {

// Names a place in the code of `survival`'s modules, as "function (file:line)".
using SiteNamer = std::function<std::string(const v1::Survival& survival, const v1::Census::Entry& entry)>;

// One that reads the program's files, and remembers them and its answers. It is for one thread at a time.
SiteNamer make_site_namer();

// What is known of a run beside its history.
struct Circumstances {
  // Of this run, oldest first. The judge knows what an old one is still good for.
  std::vector<const v1::HeapAnalysis*> snapshots{};
  // Why the service does not answer, if it does not.
  std::string unreachable{};
  // A sentence for each check that was wanted and could not run. With any, the verdict is not WELL.
  std::vector<std::string> failed_checks{};
  // Asked only for the sites of a finding. Without it, findings name types alone.
  SiteNamer name_site{};
};

// Reads no clock and no file, and keeps nothing between calls. Give it the whole run, thinned or not.
v1::Diagnosis judge(const v1::History& history, const Circumstances& circumstances = {});

// Drops what the judge can do without, so that a watcher can keep a run of any length in about a thousand samples.
// It is cheap enough to call after each new sample.
void thin(v1::History& history);

// The worse the state, the higher.
int urgency(v1::Diagnosis::State state);

// The summary, the evidence and the next step, safe for a terminal.
std::string show_finding(const v1::Finding& finding);

}  // namespace tern::analysis
