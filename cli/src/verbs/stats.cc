#include <memory>

#include "tables.h"
#include "tern/client/client.h"
#include "tern/proto/json.h"
#include "tern/support/display.h"
#include "verb.h"

namespace tern::cli {
namespace {

using support::show_bytes;
using support::show_time;

struct Arguments {
  std::string target;
  bool json = false;
};

std::string show(const v1::StatsResponse& stats) {
  const v1::Sample& now = stats.sample();
  const v1::Details& details = stats.details();
  using std::to_string;

  std::vector<Row> rows{
      {"Resident", show_bytes(now.resident_bytes())},
      {"malloc", show_bytes(now.malloc_bytes())},
      {"Free pages", show_bytes(now.heap_idle_bytes()), "and " + show_bytes(now.heap_released_bytes()) + " given back"},
      {"CPU", show_time(now.cpu_total_ns())},
      {"Threads", to_string(details.threads())},
      {"Open files", to_string(details.open_fds()), "of " + to_string(details.max_fds())},
      {},
  };
  const std::string heading = show_process(stats.process(), now) + "\n\n";
  if (stats.process().preloaded()) return heading + show_table({rows.begin(), rows.end() - 1}, "lr");

  const auto& pauses = details.pause_quantiles_ns();
  const double capacity = static_cast<double>(now.uptime_ns()) * now.procs();
  rows.insert(
      rows.end(),
      {{"Heap", show_bytes(now.heap_alloc_bytes()), "in " + show_bytes(now.heap_inuse_bytes()) + " of pages"},
       {"Live", show_bytes(now.heap_live_bytes())},
       {"Goal",
        now.gc_percent() < 0 && now.memory_limit_bytes() == INT64_MAX ? "none" : show_bytes(now.next_gc_bytes())},
       {"Allocated", show_bytes(now.total_alloc_bytes()), "since the start"},
       {"Counted", show_bytes(now.limit_used_bytes()), "against the memory limit"},
       {"Cycles", to_string(now.num_gc()),
        to_string(now.num_minor_gc()) + " minor, " + to_string(now.num_forced_gc()) + " forced" +
            (now.num_gc() == 0 ? "" : "; the last " + show_time(now.unix_ns() - details.last_gc_unix_ns()) + " ago")},
       {"Pauses", show_time(now.pause_total_ns()),
        pauses.size() < 5 ? "" : "lately " + show_time(pauses[2]) + " a cycle, at most " + show_time(pauses[4])},
       {"GC CPU", support::show_share(static_cast<double>(now.gc_cpu_total_ns()) / capacity), "since the start"},
       {"Destructors", to_string(now.destructors_run()), "run, " + to_string(now.destructors_pending()) + " pending"},
       {"Goroutines", to_string(now.goroutines()),
        to_string(now.runnable_goroutines()) + " runnable, " + to_string(details.goroutines_created()) + " started"}});
  return heading + show_table(rows, "lr") + '\n' + show_settings(stats.settings());
}

void run(const Arguments& arguments) {
  const v1::StatsResponse stats = client::Client(client::Target(arguments.target)).stats();
  output(arguments.json ? proto::to_json(stats) + '\n' : show(stats));
}

}  // namespace

Verb stats_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "stats",
      .summary = "Print a service's memory, collector and scheduler figures, and its settings",
      .details = R"(Examples:
  tern stats $(pidof cache)
  tern stats $(pidof cache) --json | jq .sample.heap_live_bytes)",
      .options = {{"TARGET", "", kTargetHelp, &arguments->target},
                  {"--json", "", "Print one JSON object, in bytes and nanoseconds", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
