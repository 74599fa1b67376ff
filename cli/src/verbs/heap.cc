// The verbs that read the heap's graph: snapshot, heap, diff, why and goroutines.
#include "tern/analysis/heap_graph.h"

#include <memory>
#include <optional>
#include <ranges>
#include <thread>

#include "progress.h"
#include "tables.h"
#include "tern/client/client.h"
#include "tern/client/history_source.h"
#include "tern/client/snapshot_source.h"
#include "tern/proto/json.h"
#include "tern/support/display.h"
#include "tern/support/error.h"
#include "tern/support/notify.h"
#include "tern/support/text.h"
#include "tern/support/type_names.h"
#include "verb.h"

namespace tern::cli {
namespace {

using namespace std::chrono_literals;
using support::safe_line;
using support::show_bytes;
using support::show_count;
using support::show_time;

constexpr const char* kGraphHelp = "A pid, a name, unix:PATH, HOST:PORT or a snapshot file";
constexpr size_t kWidestName = 100;
constexpr int kFramesShown = 8;

struct Arguments {
  std::string source;
  std::string later;
  std::string type;
  std::string file = "heap.snapshot";
  std::string binary;
  std::string since;
  std::chrono::nanoseconds interval = 1s;
  uint64_t rows = 0;
  bool leaked = false;
  bool json = false;

  size_t rows_or(size_t usual) const { return rows != 0 ? std::min<uint64_t>(rows, INT32_MAX) : usual; }
};

v1::HeapAnalysis load(const std::string& source) {
  std::optional<Progress> progress;
  const analysis::Stages stages = [&](const char* stage) { progress.emplace(std::string("Step ") + stage); };
  return client::names_a_file(source) ? analysis::analyse_file(source, stages)
                                      : client::analyse_target(client::Client(client::Target(source)), {}, stages);
}

std::string more_bytes(int64_t count) {
  return (count < 0 ? '-' : '+') + show_bytes(std::abs(static_cast<double>(count)));
}
std::string more(int64_t count) { return (count < 0 ? "" : "+") + std::to_string(count); }
std::string cut(const std::string& name) {
  return name.size() > kWidestName ? support::valid_utf8(name.substr(0, kWidestName)) + "..." : name;
}

std::string omitted(size_t count) { return count != 0 ? "and " + std::to_string(count) + " more; see -n\n" : ""; }

// A table of the first `most`, and a line for the rest.
template <typename Items, typename MakeRow>
std::string table(const Items& items, size_t most, Row heading, std::string_view alignment, MakeRow make_row) {
  if (items.empty()) return "";
  std::vector<Row> rows{std::move(heading)};
  for (int i = 0; i < items.size() && rows.size() <= most; ++i) rows.push_back(make_row(items[i]));
  return '\n' + show_table(rows, alignment) + omitted(items.size() + 1 - rows.size());
}

template <typename Report, typename Show>
void present(const Arguments& arguments, const Report& report, Show show) {
  if (arguments.json) return output(proto::to_json(report) + '\n');
  output(show());
  for (const std::string& note : report.notes()) support::notify(note);
}

void run_snapshot(const Arguments& arguments) {
  const client::Client client{client::Target(arguments.source)};
  std::optional<Progress> progress(std::in_place, "Taking a snapshot");
  const v1::SavedSnapshot saved = client::save_snapshot(client, arguments.file, arguments.binary);
  progress.reset();
  present(arguments, saved, [&] {
    return safe_line("wrote " + arguments.file + " (" + show_bytes(saved.bytes()) + ", " +
                     show_count(saved.objects(), "object") + "); the service stood still for " +
                     show_time(saved.stall_ns()));
  });
}

void run_heap(const Arguments& arguments) {
  const v1::HeapAnalysis analysis = load(arguments.source);
  const v1::HeapReport& report = analysis.heap();
  present(arguments, report, [&] {
    return safe_line(show_process(report.process(), analysis.sample())) +
           safe_line(show_bytes(report.bytes()) + " in " + show_count(report.objects(), "live object") + ", and " +
                     show_bytes(report.garbage_bytes()) + " of garbage") +
           table(report.types(), arguments.rows_or(20), {"RETAINED", "BYTES", "COUNT", "TYPE", "MOSTLY ALLOCATED BY"},
                 "rrr",
                 [](const auto& type) {
                   return Row{show_bytes(type.retained_bytes()), show_bytes(type.bytes()), std::to_string(type.count()),
                              cut(type.name()), type.name().ends_with(type.site()) ? "" : cut(type.site())};
                 }) +
           table(report.roots(), arguments.rows_or(10), {"RETAINED", "OBJECTS", "ROOT"}, "rr", [](const auto& root) {
             return Row{show_bytes(root.retained_bytes()), std::to_string(root.retained_objects()), cut(root.name())};
           });
  });
}

void run_diff(const Arguments& arguments) {
  const v1::HeapAnalysis before = load(arguments.source);
  const v1::HeapDiff report = analysis::diff(before, load(arguments.later));
  present(arguments, report, [&] {
    return safe_line(more_bytes(report.bytes_growth()) + " and " + more(report.objects_growth()) + " objects in " +
                     show_time(std::abs(std::max(report.interval_ns(), -INT64_MAX)))) +
           table(report.types(), arguments.rows_or(20), {"GROWTH", "COUNT", "NOW", "TYPE", "MOSTLY HELD BY"}, "rrr",
                 [](const auto& type) {
                   return Row{more_bytes(type.bytes_growth()), more(type.count_growth()), show_bytes(type.bytes()),
                              cut(type.name()), cut(type.holder().root())};
                 }) +
           table(report.roots(), arguments.rows_or(10), {"GROWTH", "OBJECTS", "NOW", "ROOT"}, "rrr",
                 [](const auto& root) {
                   return Row{more_bytes(root.bytes_growth()), more(root.count_growth()), show_bytes(root.bytes()),
                              cut(root.name())};
                 });
  });
}

std::string show_steps(const v1::HeapPath& path) {
  const v1::PathStep& last = *path.steps().rbegin();
  std::string text =
      '\n' + safe_line(show_bytes(last.retained_bytes()) + " retained by " + show_count(last.count(), "object") +
                       " under " + (path.root_kind() == v1::ROOT_KIND_GLOBAL ? "the global " : "") + path.root());
  for (const v1::PathStep& step : path.steps()) {
    std::string edge = step.edge();
    // A node's name has the container's type already.
    if (!step.edge_type().empty() && step.edge_type() != support::container_of(step.type()))
      edge += (edge.empty() ? "(" : " (") + cut(step.edge_type()) + ')';
    if (step.may_be_stale()) edge += edge.empty() ? "[may be stale]" : " [may be stale]";
    text += safe_line("  " + edge + (edge.empty() ? "-> " : " -> ") + cut(step.type()) + " x" +
                      std::to_string(step.count()) + (step.recursive() ? ", linked to each other" : ""));
  }
  if (!last.site().empty() && !last.type().ends_with(last.site())) text += safe_line("  allocated by " + last.site());
  return text;
}

void run_why(const Arguments& arguments) {
  const v1::WhyReport report = analysis::why(load(arguments.source), arguments.type, arguments.rows_or(10));
  present(arguments, report, [&] {
    const v1::HeapReport::Type& type = report.type();
    std::string text = safe_line(type.name() + ": " + show_count(type.count(), "object") + ", " +
                                 show_bytes(type.bytes()) + ", retaining " + show_bytes(type.retained_bytes()));
    if (!type.name().ends_with(type.site())) text += safe_line("mostly allocated by " + type.site());
    for (const v1::HeapPath& path : report.paths()) text += show_steps(path);
    return text + (report.omitted_paths() != 0 ? "\n" : "") + omitted(report.omitted_paths());
  });
}

v1::GoroutineReport load_goroutines(const Arguments& arguments) {
  if (arguments.since.empty() && client::names_a_file(arguments.source)) return load(arguments.source).goroutines();
  const auto next = std::chrono::steady_clock::now() + arguments.interval;
  const v1::HeapAnalysis before = load(arguments.since.empty() ? arguments.source : arguments.since);
  if (arguments.since.empty()) std::this_thread::sleep_until(next);
  return analysis::goroutine_growth(before, load(arguments.source));
}

std::string show_group(const v1::GoroutineReport::Group& group, int64_t interval) {
  std::string text = std::to_string(group.count()) + " in " + group.status();
  if (group.leaked() != 0) text += ", " + std::to_string(group.leaked()) + " leaked";
  if (group.growth() != 0) text += ", " + more(group.growth()) + " in " + show_time(interval);
  if (group.longest_wait_ns() != 0) text += ", the longest wait " + show_time(group.longest_wait_ns());
  text = '\n' +
         safe_line(text + "; " + show_bytes(group.retained_bytes()) + " retained, " + show_bytes(group.stack_bytes()) +
                   " of frames") +
         safe_line("  " + analysis::goroutine_root_name(group.name(), group.spawn_site()));
  for (int i = 0; i < std::min(group.stack_size(), kFramesShown); ++i)
    text += safe_line("    " + analysis::show_line(group.stack(i)));
  return text;
}

void run_goroutines(const Arguments& arguments) {
  v1::GoroutineReport report = load_goroutines(arguments);
  while (arguments.leaked && !report.groups().empty() && report.groups().rbegin()->leaked() == 0)
    report.mutable_groups()->RemoveLast();
  present(arguments, report, [&] {
    std::string text = safe_line(show_count(report.count(), "goroutine") + ", of which " +
                                 (report.leaked() != 0 ? std::to_string(report.leaked()) + " seem to have leaked"
                                                       : "none is known to have leaked"));
    const int shown = std::min(report.groups_size(), static_cast<int>(arguments.rows_or(20)));
    for (int i = 0; i < shown; ++i) text += show_group(report.groups(i), report.interval_ns());
    return text + (shown < report.groups_size() ? "\n" : "") + omitted(report.groups_size() - shown);
  });
}

Option rows_option(Arguments& arguments, const char* help) { return {"-n,--rows", "N", help, &arguments.rows}; }
Option json_option(Arguments& arguments) { return {"--json", "", "Print JSON", &arguments.json}; }

Verb snapshot_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "snapshot",
      .summary = "Save the heap's graph, for heap, diff, why, goroutines and doctor",
      .details =
          R"(The file has types, sizes, edges, roots and names, and none of the objects' bytes. The service stands still
for a few milliseconds. If it has too little memory left, it refuses.

Examples:
  tern snapshot $(pidof cache) -o before.snapshot
  tern snapshot db1:7071 -o heap.snapshot --binary build/cache)",
      .options = {{"TARGET", "", kTargetHelp, &arguments->source},
                  {"-o,--output", "FILE", "Where to write it", &arguments->file},
                  {"--binary", "FILE", "The program with its debug information, if it is stripped or remote",
                   &arguments->binary},
                  json_option(*arguments)},
      .run = [arguments] { run_snapshot(*arguments); },
  };
}

Verb heap_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "heap",
      .summary = "Show count, bytes and retained bytes by type and by root",
      .details = R"(Retained bytes are those that would be freed with the objects, their own included.

Examples:
  tern heap $(pidof cache)
  tern heap heap.snapshot --json)",
      .options = {{"SOURCE", "", kGraphHelp, &arguments->source},
                  rows_option(*arguments, "The most rows in each table"),
                  json_option(*arguments)},
      .run = [arguments] { run_heap(*arguments); },
  };
}

Verb diff_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "diff",
      .summary = "Show what grew between two snapshots, and who holds it",
      .details = R"(Examples:
  tern diff before.snapshot after.snapshot
  tern diff before.snapshot $(pidof cache))",
      .options = {{"BEFORE", "", kGraphHelp, &arguments->source},
                  {"AFTER", "", "Likewise", &arguments->later},
                  rows_option(*arguments, "The most rows in each table"),
                  json_option(*arguments)},
      .run = [arguments] { run_diff(*arguments); },
  };
}

Verb why_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "why",
      .summary = "Show the paths from the roots that keep a type alive",
      .details =
          R"(Each object counts on one path: a shortest one, from a global if possible, else from main, a thread or
the oldest goroutine. A word that may be stale counts only for what no sure path reaches.

Examples:
  tern why $(pidof leaks) Session
  tern why heap.snapshot malloc)",
      .options = {{"SOURCE", "", kGraphHelp, &arguments->source},
                  {"TYPE", "", "A type as `tern heap` shows it, or a part of its name, such as a site",
                   &arguments->type},
                  rows_option(*arguments, "The most paths"),
                  json_option(*arguments)},
      .run = [arguments] { run_why(*arguments); },
  };
}

Verb goroutines_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "goroutines",
      .summary = "Group the goroutines, and find those that nothing is left to wake",
      .details = R"(For growth, it takes two snapshots of a running service, or compares with --since.

Examples:
  tern goroutines $(pidof leaks) --leaked
  tern goroutines after.snapshot --since before.snapshot)",
      .options = {{"SOURCE", "", kGraphHelp, &arguments->source},
                  {"--leaked", "", "Only the groups with goroutines that nothing is left to wake", &arguments->leaked},
                  {"--interval", "TIME", "Between the two snapshots; by default 1s", &arguments->interval},
                  {"--since", "FILE", "An earlier snapshot", &arguments->since},
                  rows_option(*arguments, "The most groups"),
                  json_option(*arguments)},
      .run = [arguments] { run_goroutines(*arguments); },
  };
}

}  // namespace

std::vector<Verb> heap_verbs() { return {snapshot_verb(), heap_verb(), diff_verb(), why_verb(), goroutines_verb()}; }

}  // namespace tern::cli
