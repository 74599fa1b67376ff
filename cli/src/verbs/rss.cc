#include <array>
#include <memory>

#include "tables.h"
#include "tern/analysis/heap_graph.h"
#include "tern/analysis/ledger_rows.h"
#include "tern/analysis/numbers.h"
#include "tern/client/history_source.h"
#include "tern/proto/json.h"
#include "tern/support/display.h"
#include "verb.h"

namespace tern::cli {
namespace {

using analysis::real;
using support::show_bytes;
using support::show_share;

struct Arguments {
  std::string source;
  bool json = false;
};

std::vector<Row> container_rows(const v1::Sample& sample) {
  if (!sample.has_container()) return {{"container", "", "", "its memory cgroup cannot be read"}};
  const v1::Container& container = sample.container();
  const double charge = real(container.charge_bytes());
  const double anonymous = real(container.anonymous_bytes());
  const double own = std::min(analysis::own_memory(sample), anonymous);
  const double limit = real(container.limit_bytes());
  const auto row = [&](const char* name, double bytes, const std::string& meaning) {
    return Row{name, show_bytes(bytes), show_share(analysis::share(bytes, charge)), meaning};
  };
  return {
      row("this process", own, "the rows above, but for files"),
      row("other processes", anonymous - own, "in the same cgroup"),
      row("page cache", real(container.cache_bytes()), "the kernel takes it back before it kills"),
      row("tmpfs", real(container.shared_bytes()), "and shared memory"),
      row("kernel", real(container.kernel_bytes()), "page tables, sockets and the like"),
      row("CHARGED", charge,
          limit == 0 ? "to the container, which has no limit"
                     : "to the container: " + show_share(charge / limit) + " of its limit of " + show_bytes(limit))};
}

std::string show(const v1::StatsResponse& stats) {
  const v1::Sample& sample = stats.sample();
  const double resident = real(sample.resident_bytes());
  std::vector<Row> rows;
  for (const auto& [name, bytes, meaning] : analysis::ledger_rows(sample.ledger())) {
    rows.push_back({name, show_bytes(bytes), show_share(analysis::share(real(bytes), resident)), meaning});
  }
  rows.push_back({"RESIDENT", show_bytes(resident), show_share(1)});
  rows.emplace_back();
  for (Row& row : container_rows(sample)) rows.push_back(std::move(row));
  return show_process(stats.process(), sample) + "\n\n" + show_table(rows, "lrr");
}

v1::StatsResponse load(const std::string& source) {
  if (!client::names_a_file(source)) return client::Client(client::Target(source)).stats({}, /*fresh_ledger=*/true);
  const v1::History history = analysis::is_snapshot_file(source)
                                  ? analysis::history_of(std::array{analysis::analyse_file(source)})
                                  : client::read_recording(source);
  v1::StatsResponse stats;
  *stats.mutable_process() = history.process();
  *stats.mutable_sample() = *history.samples().rbegin();
  return stats;
}

void run(const Arguments& arguments) {
  const v1::StatsResponse stats = load(arguments.source);
  output(arguments.json ? proto::to_json(stats.sample()) + '\n' : show(stats));
}

}  // namespace

Verb rss_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "rss",
      .summary = "Account for a service's resident memory, and for its container's charge",
      .details = R"(Of a recording, it shows the last sample, and of a snapshot the one taken with it.

Examples:
  tern rss $(pidof cache)
  tern rss $(pidof cache) --json | jq .ledger)",
      .options = {{"SOURCE", "", client::kSourceHelp, &arguments->source},
                  {"--json", "", "Print the sample as JSON, in bytes", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
