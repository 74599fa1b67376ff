#include <chrono>
#include <memory>
#include <utility>

#include "tern/client/watcher.h"
#include "tern/proto/cycle_record.h"
#include "tern/proto/json.h"
#include "tern/support/error.h"
#include "tern/support/notify.h"
#include "tern/support/text.h"
#include "verb.h"

namespace tern::cli {
namespace {

using proto::to_json;

struct Arguments {
  std::string target;
  bool json = false;
  uint64_t count = 0;
  std::chrono::nanoseconds since{};
  bool no_follow = false;
};

class Printer final : public client::Observer {
 public:
  Printer(const Arguments& arguments, std::stop_source done) : arguments_(arguments), done_(std::move(done)) {}

  void connected(const v1::Process& process, bool restarted) override {
    if (!std::exchange(last_problem_, "").empty()) support::notify("reconnected");
    patience_.connected();
    if (!restarted) return;
    const std::string text = "# restart: " + process.name() + " is now pid " + std::to_string(process.pid());
    output((arguments_.json ? to_json(process, "restart") : support::printable(text)) + '\n');
  }

  void received(const v1::WatchResponse& batch) override {
    std::string lines;
    if (batch.has_gap()) lines = (arguments_.json ? to_json(batch.gap(), "gap") : describe(batch.gap())) + '\n';
    for (const v1::Cycle& cycle : batch.cycles()) {
      lines += (arguments_.json ? to_json(cycle, "cycle") : gctrace_line(proto::to_record(cycle))) + '\n';
      if (++printed_ == arguments_.count) {
        done_.request_stop();
        break;
      }
    }
    output(lines);
    if (arguments_.no_follow && !batch.behind()) done_.request_stop();
  }

  void failed(const client::Failure& failure) override {
    const bool may_return = failure.kind == client::Failure::Kind::unreachable;
    if (!patience_.judge(failure)) return;
    if (!may_return && arguments_.count != 0) {
      throw support::Error(failure.message + " after " + std::to_string(printed_) + " of " +
                           std::to_string(arguments_.count) + " cycles");
    }
    if (std::exchange(last_problem_, failure.message) != failure.message) {
      support::notify(failure.message + (may_return ? " (retrying)" : ""));
    }
  }

 private:
  static std::string describe(const v1::Gap& gap) {
    return "# gap: cycles " + std::to_string(gap.first_cycle()) + " to " + std::to_string(gap.last_cycle()) +
           " were overwritten before they were read";
  }

  const Arguments& arguments_;
  std::stop_source done_;
  client::Patience patience_;
  uint64_t printed_ = 0;
  std::string last_problem_;
};

void run(const Arguments& arguments) {
  const client::Client client{client::Target(arguments.target)};
  const std::stop_source done;
  Printer printer(arguments, done);
  client::watch(client, printer, done.get_token(), arguments.since);
}

}  // namespace

Verb gctrace_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "gctrace",
      .summary = "Print a service's collection cycles, in Go's gctrace format",
      .details = R"(Prints the cycles that the service has kept, then each new one. It reconnects without losing or
repeating a cycle; a line that starts with # marks a restart, or cycles that were overwritten.
HOST:PORT needs TERN_TOKEN or TERN_TOKEN_FILE, and TERN_TLS_CA if the agent has a private CA.

Examples:
  tern gctrace $(pidof cache)
  tern gctrace $(pidof cache) --since 10m --no-follow
  TERN_TOKEN_FILE=token tern gctrace 127.0.0.1:7071 --json --count 10)",
      .options = {{"TARGET", "", kTargetHelp, &arguments->target},
                  {"--json", "", "Print a JSON object per line, with every field unrounded", &arguments->json},
                  {"-n,--count", "N", "Exit after N cycles", &arguments->count},
                  {"--since", "DURATION", "Leave out cycles older than this, such as 10m", &arguments->since},
                  {"--no-follow", "", "Exit after the cycles that there are now", &arguments->no_follow}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
