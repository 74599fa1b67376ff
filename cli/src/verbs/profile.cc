#include <unistd.h>

#include <csignal>
#include <memory>

#include "progress.h"
#include "tables.h"
#include "tern/analysis/profile_top.h"
#include "tern/client/client.h"
#include "tern/proto/json.h"
#include "tern/proto/profile_kind.h"
#include "tern/support/display.h"
#include "tern/support/error.h"
#include "tern/support/file.h"
#include "tern/support/notify.h"
#include "tern/support/text.h"
#include "tern/v1/dashboard.pb.h"
#include "verb.h"

namespace tern::cli {
namespace {

using namespace std::chrono_literals;

struct Arguments {
  std::string target;
  std::string kind;
  std::string file;
  std::chrono::nanoseconds length{};
  uint64_t debug = 0;
  uint64_t rows = 20;
  bool top = false;
  bool collect = false;
  bool json = false;
};

v1::ProfileKind parse_kind(const std::string& text) {
  const std::string name = support::lower_case(support::trim(text));
  if (const auto kind = proto::profile_named(name == "profile" ? "cpu" : name)) return *kind;
  throw support::Error('"' + text +
                       "\" is not a kind of profile: choose heap, allocs, goroutine, cpu, block, mutex or trace");
}

std::string chosen_file(const Arguments& arguments, v1::ProfileKind kind) {
  if (!arguments.file.empty()) return arguments.file;
  if (arguments.debug != 0) return "-";
  return kind == v1::PROFILE_KIND_TRACE ? "trace.out" : proto::profile_name(kind) + std::string(".pb.gz");
}

v1::ProfileChunk fetch(const client::Client& client, v1::ProfileKind kind, const Arguments& arguments) {
  const auto length = arguments.length != 0s ? arguments.length : proto::default_length(kind);
  v1::ProfileRequest request;
  request.set_kind(kind);
  request.set_duration_ns(length.count());
  request.set_debug(static_cast<int32_t>(std::min<uint64_t>(arguments.debug, 2)));
  request.set_collect_first(arguments.collect);
  const Progress progress(kind == v1::PROFILE_KIND_TRACE ? "Tracing" : "Profiling", length);
  return client.profile(request);
}

std::string show_top(const v1::ProfileTop& top) {
  const auto show = [&](int64_t value) {
    const auto size = std::abs(static_cast<double>(value));
    if (top.unit() == "count") return std::to_string(value);
    return (value < 0 ? "-" : "") + (top.unit() == "bytes" ? support::show_bytes(size) : support::show_time(size));
  };
  const auto share = [&](int64_t value) {
    return top.total() > 0
               ? support::format("%.1f%%", 100 * static_cast<double>(value) / static_cast<double>(top.total()))
               : "";
  };
  std::vector<Row> rows{{"FLAT", "SHARE", "CUMULATIVE", top.type() == "cpu" ? "FUNCTION" : "SITE"}};
  for (const v1::ProfileTop::Row& row : top.rows())
    rows.push_back({show(row.flat()), share(row.flat()), show(row.cumulative()), row.name()});
  return support::safe_line(top.type() + ": " + show(top.total()) + " in all") +
         (top.rows().empty() ? "" : '\n' + show_table(rows, "rrr")) +
         (top.omitted_rows() != 0 ? "and " + std::to_string(top.omitted_rows()) + " more; see -n\n" : "");
}

void run_top(const client::Client& client, v1::ProfileKind kind, const Arguments& arguments) {
  if (kind == v1::PROFILE_KIND_TRACE || arguments.debug != 0 || arguments.file == "-")
    throw support::Error("--top cannot go with a trace, with --debug or with -o -");
  if (!arguments.file.empty()) support::check_writable(arguments.file);
  const std::string data = fetch(client, kind, arguments).data();
  if (!arguments.file.empty()) support::write_file(arguments.file, data);
  const v1::ProfileTop top = analysis::profile_top(analysis::read_pprof(data), arguments.rows);
  if (arguments.json) return output(proto::to_json(top) + '\n');
  output(show_top(top));
  for (const std::string& note : top.notes()) support::notify(note);
}

void run(const Arguments& arguments) {
  std::signal(SIGXFSZ, SIG_IGN);  // Past `ulimit -f` a write then fails, and can be undone.
  const client::Client client{client::Target(arguments.target)};
  const v1::ProfileKind kind = parse_kind(arguments.kind);
  if (arguments.top) return run_top(client, kind, arguments);
  const std::string file = chosen_file(arguments, kind);
  if (file != "-") {
    support::check_writable(file);
  } else if (arguments.json || (arguments.debug == 0 && isatty(STDOUT_FILENO) != 0)) {
    throw support::Error("the profile cannot share stdout with a terminal or with --json; give -o FILE");
  }

  const v1::ProfileChunk profile = fetch(client, kind, arguments);
  file == "-" ? output(profile.data()) : support::write_file(file, profile.data());
  if (arguments.json) {
    v1::SavedProfile saved;
    saved.set_kind(proto::profile_name(kind));
    saved.set_file(support::valid_utf8(file));
    saved.set_bytes(profile.data().size());
    *saved.mutable_notes() = profile.notes();
    return output(proto::to_json(saved) + '\n');
  }
  for (const std::string& note : profile.notes()) support::notify(note);
  if (file == "-") return;
  const std::string tool = kind == v1::PROFILE_KIND_TRACE ? "go tool trace " : "go tool pprof ";
  output(support::printable("wrote " + file + " (" + support::show_bytes(profile.data().size()) + ')' +
                            (arguments.debug != 0 ? "" : "; open it with `" + tool + file + '`')) +
         '\n');
}

}  // namespace

Verb profile_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "profile",
      .summary = "Show the top of a profile, or save it for `go tool pprof` or `go tool trace`",
      .details = R"(The file holds its own symbols. cpu runs for 30 seconds and trace for 1, unless --seconds is given.
For the other kinds, --seconds asks for the change over that time; block and mutex need it unless the
service has turned them on itself.

Examples:
  tern profile $(pidof cache) heap --top
  tern profile $(pidof cache) heap -o heap.pb.gz
  tern profile $(pidof cache) cpu --seconds 10 -o cpu.pb.gz
  tern profile $(pidof cache) goroutine --debug 2)",
      .options = {{"TARGET", "", kTargetHelp, &arguments->target},
                  {"KIND", "", "heap, allocs, goroutine, cpu, block, mutex or trace", &arguments->kind},
                  {"-o,--output", "FILE", "Where to write it, or - for stdout; by default KIND.pb.gz or trace.out",
                   &arguments->file},
                  {"--seconds", "N", "How long to record", &arguments->length},
                  {"--top", "", "Print the largest sites or functions; it writes a file only with -o", &arguments->top},
                  {"-n,--rows", "N", "The most rows for --top; by default 20", &arguments->rows},
                  {"--gc", "", "Collect first, so that a heap profile is up to date", &arguments->collect},
                  {"--debug", "N", "Print text: 1 groups equal stacks, 2 lists each goroutine", &arguments->debug},
                  {"--json", "", "Print JSON: what was written, or the rows of --top", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
