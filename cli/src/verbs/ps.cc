#include <pwd.h>

#include <filesystem>
#include <memory>

#include "tables.h"
#include "tern/client/target.h"
#include "tern/proto/json.h"
#include "tern/support/display.h"
#include "tern/support/notify.h"
#include "tern/support/text.h"
#include "tern/v1/dashboard.pb.h"
#include "verb.h"

namespace tern::cli {
namespace {

using client::LocalProcess;

v1::LocalAgent describe(const LocalProcess& process) {
  v1::LocalAgent found;
  const passwd* const user = getpwuid(process.user);
  found.set_pid(process.pid);
  found.set_user(user != nullptr ? support::valid_utf8(user->pw_name) : std::to_string(process.user));
  found.set_name(support::valid_utf8(process.name));
  found.set_resident_bytes(process.resident_bytes);
  const support::Address address = process.agent_address();
  std::error_code ignored;
  if (!address.is_unix() || std::filesystem::exists(address.path, ignored)) {
    found.set_address(support::valid_utf8(address.text()));
  }
  return found;
}

// It connects to none of them, so a frozen service is listed too.
std::vector<v1::LocalAgent> find_agents() {
  std::vector<v1::LocalAgent> agents;
  for (const LocalProcess& process : LocalProcess::all()) {
    if (process.has_agent()) agents.push_back(describe(process));
  }
  return agents;
}

void run(bool json) {
  const std::vector<v1::LocalAgent> agents = find_agents();
  if (json) {
    for (const v1::LocalAgent& found : agents) output(proto::to_json(found) + '\n');
    return;
  }
  if (agents.empty())
    return support::notify("no process here has an agent; a service starts one with tern::start_agent()");
  std::vector<Row> rows{{"PID", "USER", "RESIDENT", "NAME", "AGENT"}};
  for (const v1::LocalAgent& found : agents) {
    rows.push_back({std::to_string(found.pid()), found.user(), support::show_bytes(found.resident_bytes()),
                    found.name(), found.address().empty() ? "(not visible to this user)" : found.address()});
  }
  output(show_table(rows, "rlr"));
}

}  // namespace

Verb ps_verb() {
  auto json = std::make_shared<bool>();
  return {
      .name = "ps",
      .summary = "List the processes on this machine that have an agent",
      .details =
          R"(The pid or the name is a target for the other verbs, unless the agent is on TCP: then give its address.

Examples:
  tern ps
  tern ps --json | jq 'select(.name == "cache").pid')",
      .options = {{"--json", "", "Print a JSON object per process", json.get()}},
      .run = [json] { run(*json); },
  };
}

}  // namespace tern::cli
