#include "analysis/doctor.h"

#include <memory>

#include "analysis/source.h"
#include "json.h"
#include "tern/agent/text.h"
#include "verb.h"

namespace tern::dashboards {
namespace {

constexpr int kHasFindings = 3;

struct Arguments {
  std::string source;
  bool json = false;
};

std::string show(const v1::Diagnosis& diagnosis) {
  std::string text = agent::printable(diagnosis.verdict()) + '\n';
  for (const v1::Finding& finding : diagnosis.findings()) text += '\n' + show_finding(finding);
  for (const std::string& note : diagnosis.notes()) text += '\n' + agent::printable(note) + '\n';
  return text;
}

void run(const Arguments& arguments) {
  const v1::Diagnosis diagnosis = diagnose(load_history(arguments.source, kDoctorsWindow));
  output(arguments.json ? to_json(diagnosis) + '\n' : show(diagnosis));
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
  tern doctor $(pidof cache) --json | jq '.findings[].kind')",
      .options = {{"SOURCE", "", kSourceHelp, &arguments->source},
                  {"--json", "", "Print the diagnosis as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::dashboards
