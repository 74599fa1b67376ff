#include "analysis/whatif.h"

#include <memory>

#include "analysis/numbers.h"
#include "analysis/source.h"
#include "json.h"
#include "tern/agent/text.h"
#include "verb.h"

namespace tern::dashboards {
namespace {

struct Arguments {
  std::string source;
  std::vector<std::string> settings;
  std::chrono::nanoseconds since{};
  bool json = false;
};

Row column(const char* heading, const v1::Outcome& outcome) {
  return {heading,
          show_gc_percent(outcome.gc_percent()),
          show_memory_limit(outcome.memory_limit_bytes()),
          show_bytes(outcome.peak_resident_bytes()),
          show_bytes(outcome.peak_heap_bytes()),
          agent::format("%.2f", outcome.cycles_per_second()),
          show_share(outcome.gc_cpu_fraction()),
          show_share(outcome.assist_cpu_fraction())};
}

std::string show(const v1::Prediction& prediction, const v1::Sample& last) {
  const std::vector<Row> columns{
      {"", "GOGC", "GOMEMLIMIT", "Peak resident", "Peak heap", "Cycles a second", "GC CPU", "  in assists"},
      column("observed", prediction.observed()),
      column("replayed", prediction.replayed()),
      column("PREDICTED", prediction.predicted())};
  std::vector<Row> rows(columns[0].size());
  for (const Row& cells : columns) {
    for (size_t i = 0; i < cells.size(); ++i) rows[i].push_back(cells[i]);
  }
  std::string text = show_process(prediction.process(), last) + ": " + std::to_string(prediction.cycles()) +
                     " cycles in " + show_time(prediction.span_ns()) + "\n\n" + show_table(rows, "lrrr");
  if (!prediction.notes().empty()) text += '\n';
  for (const std::string& note : prediction.notes()) text += note + '\n';
  return text;
}

void run(const Arguments& arguments) {
  const Tuning tuning = parse_tuning(arguments.settings);
  const v1::History history = load_history(arguments.source, arguments.since);
  const v1::Prediction prediction = predict(history, tuning);
  output(arguments.json ? to_json(prediction) + '\n' : show(prediction, *history.samples().rbegin()));
}

}  // namespace

Verb whatif_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "whatif",
      .summary = "Predict peak memory, cycle rate and GC CPU under other settings",
      .details = R"(It replays the service's own history through the runtime's pacer, and changes nothing. The
"replayed" column has the present settings: its distance from "observed" shows how far to trust the prediction.

Examples:
  tern whatif $(pidof cache) gogc=300 memlimit=2GiB
  tern whatif /var/lib/cache/tern gogc=50 --since 10m)",
      .options = {{"SOURCE", "", kSourceHelp, &arguments->source},
                  {"SETTING", "", "gogc=VALUE or memlimit=VALUE", &arguments->settings},
                  {"--since", "DURATION", "Replay only the end of the history, such as 10m", &arguments->since},
                  {"--json", "", "Print the prediction as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::dashboards
