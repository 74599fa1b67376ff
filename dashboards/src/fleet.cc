#include "fleet.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <functional>

#include "tern/client/history_source.h"
#include "tern/support/error.h"

namespace tern::dashboards {
namespace {

namespace fs = std::filesystem;
using client::LocalProcess;
using client::Target;

// A discovered service stays on show for this long after it has exited.
constexpr base::Nanos kMourning = 600 * base::kSecond;
constexpr size_t kMostDiscovered = 500;

bool is_plain(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_' || c == '.' || c == ':';
}

bool fits_in_a_url(const std::string& name) {
  return std::ranges::all_of(name, is_plain) && name.find_first_not_of('.') != std::string::npos;
}

// 1234, db1:7071, or run-cache-tern.sock for /run/cache/tern.sock.
std::string slug(std::string name) {
  std::erase_if(name, [](char c) { return c == '[' || c == ']'; });
  std::ranges::replace_if(name, std::not_fn(is_plain), '-');
  return name.substr(std::min(name.find_first_not_of("-."), name.size()));
}

// A later process with the same pid has nothing to do with this one.
std::string history_key(const Target& target) {
  return target.is_pid() ? target.name() + '@' + LocalProcess{.pid = target.pid()}.start_time() : target.name();
}

// Down, then by the worst finding, then by how close it is to trouble. The name keeps equals in one order.
auto urgency(const v1::Health& health) {
  const auto& findings = health.diagnosis().findings();
  const bool grows = std::max({health.live_trend_bytes(), health.malloc_trend_bytes(), health.goroutine_trend()}) > 0;
  return std::tuple(health.status().link() == v1::LINK_DOWN, health.status().link() != v1::LINK_ENDED,
                    findings.empty() ? 0 : findings[0].severity(), grows,
                    std::max(health.memory_share(), 2 * health.gc_cpu()), health.status().path_name());
}

}  // namespace

Fleet::Fleet(const std::vector<std::string>& targets, Store& store) : store_(store) {
  for (const std::string& text : targets) {
    const size_t equals = text.find('=');
    const bool is_named = equals < text.find_first_of(":/") && !fs::exists(text);
    add(is_named ? text.substr(equals + 1) : text, is_named ? std::optional(text.substr(0, equals)) : std::nullopt);
  }
  given_ = members_.size();
}

void Fleet::add(const std::string& text, const std::optional<std::string>& chosen_name) {
  const std::optional<Target> target = client::names_a_file(text) ? std::nullopt : std::optional(Target(text));
  const std::string name = target ? target->name() : text;
  if (target && !target->locate()) throw support::Error("process " + name + " is not running");
  if (std::ranges::any_of(members_, [&](const auto& member) { return member->name() == name; })) return;

  const bool is_socket = target && !target->is_pid() && !target->is_tcp();
  const std::string path_name = chosen_name.value_or(slug(is_socket ? target->locate()->path : name));
  if (!fits_in_a_url(path_name)) {
    throw support::Error('"' + path_name +
                         "\" cannot be a target's name; write NAME=TARGET with letters, digits, - and _");
  }
  if (find(path_name))
    throw support::Error("two targets are named " + path_name + "; tell them apart with NAME=TARGET");
  members_.push_back(
      target ? std::make_shared<Member>(*target, path_name, store_, chosen_name.value_or(history_key(*target)))
             : std::make_shared<Member>(text, path_name));
}

void Fleet::discover(const std::vector<std::string>& patterns) {
  const auto is_long_gone = [](const std::shared_ptr<Member>& member) {
    const v1::TargetStatus status = member->history().status();
    return status.link() == v1::LINK_ENDED && status.silent_ns() > kMourning;
  };
  members_.erase(std::remove_if(members_.begin() + static_cast<ptrdiff_t>(given_), members_.end(), is_long_gone),
                 members_.end());
  for (const LocalProcess& process : LocalProcess::all()) {
    const std::string pid = std::to_string(process.pid);
    const auto matches = [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), process.name.c_str(), 0) == 0;
    };
    if (find(pid) || members_.size() >= given_ + kMostDiscovered || std::ranges::none_of(patterns, matches)) continue;
    const support::Address address = process.agent_address();
    const auto is_same = [&](const auto& member) { return member->name() == address.text(); };
    if (!address.is_unix() || access(address.path.c_str(), W_OK) != 0 || std::ranges::any_of(members_, is_same))
      continue;
    members_.push_back(std::make_shared<Member>(Target(pid), pid, store_, history_key(Target(pid))));
  }
}

std::shared_ptr<Member> Fleet::find(std::string_view name) const {
  const auto found = std::ranges::find_if(members_, [name](const auto& member) {
    return name.empty() || member->path_name() == name || member->name() == name;
  });
  return found != members_.end() ? *found : nullptr;
}

void Fleet::route(HttpServer& server, const std::string& path, const Handler& handler, Method method) const {
  const auto dispatch = [this, handler](const Request& request) {
    const auto member = find(request.mount().empty() ? request.parameter("target") : request.mount());
    member ? handler(request, member) : request.fail(Status::not_found, "This server does not follow that target.");
  };
  server.route(path, dispatch, Audience::token_holders, method);
}

v1::FleetHealth Fleet::health() const {
  std::vector<v1::Health> all;
  for (const auto& member : members_) all.push_back(member->health());
  std::ranges::sort(all, std::greater(), urgency);
  v1::FleetHealth fleet;
  for (v1::Health& health : all) {
    if (health.has_sample()) {
      health.mutable_sample()->clear_ledger();
      health.mutable_sample()->clear_container();
    }
    *fleet.add_targets() = std::move(health);
  }
  return fleet;
}

}  // namespace tern::dashboards
