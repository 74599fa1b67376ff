#include <memory>

#include "tables.h"
#include "tern/client/client.h"
#include "tern/proto/json.h"
#include "tern/support/error.h"
#include "tern/support/text.h"
#include "verb.h"

namespace tern::cli {
namespace {

struct Arguments {
  std::string target;
  std::vector<std::string> changes;
  std::chrono::nanoseconds duration{};
  bool json = false;
};

void run(const Arguments& arguments) {
  const client::Client client{client::Target(arguments.target)};
  v1::SetRequest request;
  request.set_duration_ns(arguments.duration.count());
  for (const std::string& text : arguments.changes) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) throw support::Error('"' + text + "\" is not NAME=VALUE, such as gogc=200");
    v1::SetRequest::Change& change = *request.add_changes();
    change.set_name(support::valid_utf8(text.substr(0, equals)));
    change.set_value(support::valid_utf8(text.substr(equals + 1)));
  }
  const v1::SetResponse response = client.set(request);
  output(arguments.json ? proto::to_json(response) + '\n' : show_settings(response.settings()));
}

}  // namespace

Verb set_verb() {
  auto arguments = std::make_shared<Arguments>();
  return {
      .name = "set",
      .summary = "Change GOGC or GOMEMLIMIT in a running service",
      .details = R"(Values are as in GOGC and GOMEMLIMIT; "default" is what the service started with. The service logs
each change, and reverts it by itself after --for. Over TCP, it needs TERN_CONTROL=1.
`tern stats` shows the settings without changing them.

Examples:
  tern set $(pidof cache) gogc=200 memlimit=1GiB --for 10m
  tern set $(pidof cache) gogc=default)",
      .options = {{"TARGET", "", kTargetHelp, &arguments->target},
                  {"SETTING", "", "gogc=VALUE or memlimit=VALUE", &arguments->changes},
                  {"--for", "DURATION", "Revert after this long, such as 10m", &arguments->duration},
                  {"--json", "", "Print the settings as JSON", &arguments->json}},
      .run = [arguments] { run(*arguments); },
  };
}

}  // namespace tern::cli
