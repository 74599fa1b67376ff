#include "tern/analysis/postmortem.h"

#include <unistd.h>

#include <memory>

#include "tables.h"
#include "tern/analysis/judge.h"
#include "tern/analysis/numbers.h"
#include "tern/client/history_source.h"
#include "tern/proto/json.h"
#include "tern/support/address.h"
#include "tern/support/display.h"
#include "tern/support/error.h"
#include "verb.h"

namespace tern::cli {
namespace {

using analysis::real;
using support::show_bytes;

constexpr int kTimelineRows = 12;
constexpr int kGrowthRows = 5;

struct Arguments {
  std::string source;
  std::chrono::nanoseconds since = analysis::kLastMinutes;
  bool json = false;
};

std::string show_timeline(const v1::Postmortem& report) {
  const auto& samples = report.samples();
  std::vector<Row> rows{
      {"TIME", "BEFORE", "RESIDENT", "CONTAINER", "LIVE", "HEAP", "MALLOC", "GOROUTINES", "CYCLES", "GC CPU"}};
  const int64_t count = std::min(samples.size(), kTimelineRows);
  const v1::Sample* before = &samples[0];
  for (int64_t row = 0; row < count; ++row) {
    const v1::Sample& now = samples[static_cast<int>(row * (samples.size() - 1) / std::max<int64_t>(count - 1, 1))];
    const double capacity = (real(now.uptime_ns()) - real(before->uptime_ns())) * now.procs();
    rows.push_back(
        {support::show_clock(now.unix_ns(), "%T"),
         support::show_time(analysis::whole(real(samples.rbegin()->uptime_ns()) - real(now.uptime_ns()))),
         show_bytes(now.resident_bytes()), now.has_container() ? show_bytes(analysis::firm_charge(now)) : "",
         show_bytes(now.heap_live_bytes()), show_bytes(now.heap_alloc_bytes()), show_bytes(now.ledger().malloc_bytes()),
         std::to_string(now.goroutines()), std::to_string(now.num_gc()),
         capacity > 0 ? support::show_share((real(now.gc_cpu_total_ns()) - real(before->gc_cpu_total_ns())) / capacity)
                      : ""});
    before = &now;
  }
  return show_table(rows, "lrrrrrrrrr");
}

std::string show_growth(const char* heading,
                        const google::protobuf::RepeatedPtrField<v1::Postmortem::Growth>& growths) {
  if (growths.empty()) return "";
  std::vector<Row> rows{{"AT THE END", "GROWN", heading}};
  for (int i = 0; i < std::min(growths.size(), kGrowthRows); ++i) {
    const v1::Postmortem::Growth& growth = growths[i];
    rows.push_back({show_bytes(growth.bytes()), show_bytes(growth.grown_bytes()),
                    growth.site().empty() ? growth.name() : growth.site() + ": " + growth.name()});
  }
  return '\n' + show_table(rows, "rr");
}

std::string show(const v1::Postmortem& report) {
  std::string text = support::safe_line(report.verdict());
  if (report.samples().empty()) return text;
  const v1::Sample& last = *report.samples().rbegin();
  text += '\n' + show_process(report.process(), last) + "; last seen " +
          support::show_clock(last.unix_ns(), "%F %T %Z") + "\n\n" + show_timeline(report) +
          show_growth("MEMORY", report.ledger()) + show_growth("TYPE", report.types()) +
          show_growth("SITE", report.sites());
  for (const v1::Finding& finding : report.findings()) text += '\n' + analysis::show_finding(finding);
  for (const std::string& note : report.notes()) text += '\n' + support::safe_line(note);
  return text;
}

void run(const Arguments& arguments) {
  if (!client::names_a_file(arguments.source) && !client::Target(arguments.source).locate()) {
    throw support::Error("process " + arguments.source + " is gone; give its recording, which by default is in " +
                         support::default_socket_directory(geteuid()));
  }
  const v1::Postmortem report = analysis::explain(client::load_history(arguments.source), arguments.since);
  output(arguments.json ? proto::to_json(report) + '\n' : show(report));
}

}  // namespace

void print_postmortem(const std::string& recording, bool json) {
  Arguments arguments;
  arguments.source = recording;
  arguments.json = json;
  run(arguments);
}

Verb postmortem_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "postmortem",
      .summary = "Say why a service died, from what its flight recorder left",
      .details = R"(Recordings are in the service's TERN_RECORD, or else beside its socket. Of a directory, it reads the
latest run that died.

Examples:
  tern postmortem /tmp/tern-$(id -u)
  tern postmortem cache-1-20270102T091403Z-5f0c1a.ternrec --json | jq .cause)",
      .options = {{"SOURCE", "", client::kSourceHelp, &arguments->source},
                  {"--since", "DURATION", "How much of the end to look at; 5m by default", &arguments->since},
                  {"--json", "", "Print the report as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
