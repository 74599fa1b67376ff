#include <unistd.h>

#include <memory>

#include "progress.h"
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

void run(const Arguments& arguments) {
  const client::Client client{client::Target(arguments.target)};
  const v1::ProfileKind kind = parse_kind(arguments.kind);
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
      .summary = "Save a profile for `go tool pprof`, or a trace for `go tool trace`",
      .details = R"(The file holds its own symbols. cpu runs for 30 seconds and trace for 1, unless --seconds is given.
For the other kinds, --seconds asks for the change over that time; block and mutex need it unless the
service has turned them on itself.

Examples:
  tern profile $(pidof cache) heap -o heap.pb.gz
  tern profile $(pidof cache) cpu --seconds 10 -o cpu.pb.gz
  tern profile $(pidof cache) goroutine --debug 2)",
      .options = {{"TARGET", "", kTargetHelp, &arguments->target},
                  {"KIND", "", "heap, allocs, goroutine, cpu, block, mutex or trace", &arguments->kind},
                  {"-o,--output", "FILE", "Where to write it, or - for stdout; by default KIND.pb.gz or trace.out",
                   &arguments->file},
                  {"--seconds", "N", "How long to record", &arguments->length},
                  {"--gc", "", "Collect first, so that a heap profile is up to date", &arguments->collect},
                  {"--debug", "N", "Print text: 1 groups equal stacks, 2 lists each goroutine", &arguments->debug},
                  {"--json", "", "Say what was written as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
