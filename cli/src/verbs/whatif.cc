#include "tern/analysis/whatif.h"

#include <memory>

#include "tables.h"
#include "tern/analysis/numbers.h"
#include "tern/client/history_source.h"
#include "tern/proto/json.h"
#include "tern/support/display.h"
#include "tern/support/text.h"
#include "verb.h"

namespace tern::cli {
namespace {

struct Arguments {
  std::string source;
  std::vector<std::string> settings;
  std::chrono::nanoseconds since{};
  bool json = false;
};

Row column(const char* heading, const v1::Outcome& outcome) {
  return {heading,
          support::show_gc_percent(outcome.gc_percent()),
          support::show_memory_limit(outcome.memory_limit_bytes()),
          support::show_bytes(outcome.peak_resident_bytes()),
          support::show_bytes(outcome.peak_heap_bytes()),
          support::format("%.2f", outcome.cycles_per_second()),
          support::show_share(outcome.gc_cpu_fraction()),
          support::show_share(outcome.assist_cpu_fraction())};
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
                     " cycles in " + support::show_time(prediction.span_ns()) + "\n\n" + show_table(rows, "lrrr");
  if (!prediction.notes().empty()) text += '\n';
  for (const std::string& note : prediction.notes()) text += note + '\n';
  return text;
}

void run(const Arguments& arguments) {
  const analysis::Tuning tuning = analysis::parse_tuning(arguments.settings);
  const v1::History history = client::load_history(arguments.source, arguments.since);
  const v1::Prediction prediction = analysis::predict(history, tuning);
  output(arguments.json ? proto::to_json(prediction) + '\n' : show(prediction, *history.samples().rbegin()));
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
      .options = {{"SOURCE", "", client::kSourceHelp, &arguments->source},
                  {"SETTING", "", "gogc=VALUE or memlimit=VALUE", &arguments->settings},
                  {"--since", "DURATION", "Replay only the end of the history, such as 10m", &arguments->since},
                  {"--json", "", "Print the prediction as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
