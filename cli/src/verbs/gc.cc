#include <memory>

#include "progress.h"
#include "tern/client/client.h"
#include "tern/proto/json.h"
#include "tern/support/display.h"
#include "verb.h"

namespace tern::cli {
namespace {

struct Arguments {
  std::string target;
  bool release = false;
  bool json = false;
};

v1::CollectResponse collect(const Arguments& arguments) {
  const client::Client client{client::Target(arguments.target)};
  v1::CollectRequest request;
  request.set_release(arguments.release);
  const Progress progress("Collecting");
  return client.collect(request);
}

void run(const Arguments& arguments) {
  const v1::CollectResponse response = collect(arguments);
  if (arguments.json) return output(proto::to_json(response) + '\n');
  const auto change = [&](uint64_t (v1::Sample::*field)() const) {
    return support::show_bytes((response.before().*field)()) + " -> " +
           support::show_bytes((response.after().*field)());
  };
  output("heap " + change(&v1::Sample::heap_alloc_bytes) + ", resident " + change(&v1::Sample::resident_bytes) +
         ", in " + support::show_time(response.after().uptime_ns() - response.before().uptime_ns()) + '\n');
}

}  // namespace

Verb gc_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "gc",
      .summary = "Run a full collection in a service",
      .details = R"(Over TCP, the service needs TERN_CONTROL=1. It logs the request.

Examples:
  tern gc $(pidof cache)
  tern gc $(pidof cache) --release)",
      .options = {{"TARGET", "", kTargetHelp, &arguments->target},
                  {"--release", "", "Also give all free memory back to the OS", &arguments->release},
                  {"--json", "", "Print the samples from before and after as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
