#include "fleet.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <functional>

#include "tern/analysis/judge.h"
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

// By the verdict, then by how close it is to trouble. The name keeps equals in one order.
auto urgency(const v1::Health& health) {
  const v1::TargetStatus& status = health.status();
  // A service that is meant to be there comes first however it went, and a mere pid comes last unless it died.
  const bool has_died =
      status.ending() != v1::Postmortem::CAUSE_UNSPECIFIED && status.ending() != v1::Postmortem::EXITED;
  const bool is_of_interest = status.link() != v1::LINK_ENDED || has_died;
  const auto state = status.link() == v1::LINK_DOWN ? v1::Diagnosis::DOWN : health.diagnosis().state();
  return std::tuple(is_of_interest, analysis::urgency(state), status.link() != v1::LINK_FILE, has_died,
                    std::max(health.memory_share(), 2 * health.gc_cpu()), status.path_name());
}

struct Argument {
  std::string text;
  std::optional<std::string> name{};
  Member::Snapshot snapshot{};  // If it is one.

  explicit Argument(const std::string& whole) : text(whole) {
    if (const size_t equals = whole.find('='); equals < whole.find_first_of(":/") && !fs::exists(whole)) {
      name = whole.substr(0, equals);
      text = whole.substr(equals + 1);
    }
    if (is_absent()) return;
    if (!client::names_a_file(text)) {
      // A service that is given by its name has that NAME.
      if (!name && fits_in_a_url(text) && Target(text).name() != text) name = text;
    } else if (analysis::is_snapshot_file(text)) {
      snapshot = {std::make_shared<const v1::HeapAnalysis>(analysis::analyse_file(text)), text};
    }
  }

  // As `cache=$(pidof cache)` is while the service is down.
  bool is_absent() const { return name && text.empty(); }

  // Snapshots of one program are given in order to be compared.
  bool belongs_with(const Argument& other) const {
    const auto program = [](const Argument& each) { return each.snapshot.analysis->heap().process().name(); };
    return snapshot.analysis && other.snapshot.analysis && name == other.name &&
           (name || program(*this) == program(other));
  }
};

bool may_connect_to(const support::Address& address) {
  return address.is_unix() && access(address.path.c_str(), W_OK) == 0;
}

}  // namespace

Fleet::Fleet(const std::vector<std::string>& targets, std::vector<std::string> patterns, Store& store)
    : patterns_(std::move(patterns)), store_(store) {
  const std::vector<Argument> arguments(targets.begin(), targets.end());
  const auto is_gone_for_good = [](const Argument& each) {
    return !each.name && !client::names_a_file(each.text) && !Target(each.text).locate();
  };
  if (patterns_.empty() && !arguments.empty() && std::ranges::all_of(arguments, is_gone_for_good))
    throw support::Error("process " + targets[0] + " is not running; write NAME=PID to wait for its next run");

  for (auto each = arguments.begin(); each != arguments.end(); ++each) {
    const auto belongs = [&](const Argument& other) { return each->belongs_with(other); };
    if (each->is_absent()) {
      const Member::Name name = checked_name(each->name, each->text);
      members_.push_back(std::make_shared<Member>(std::nullopt, name, store_, name.path));
    } else if (!each->snapshot.analysis) {
      add(each->text, each->name);
    } else if (const auto first = std::find_if(arguments.begin(), each, belongs); first != each) {
      aliases_[each->text] = aliases_[slug(each->text)] = find(first->name.value_or(slug(first->text)));
    } else {
      std::vector<Member::Snapshot> files;
      for (const Argument& other : arguments) {
        if (belongs(other)) files.push_back(other.snapshot);
      }
      members_.push_back(std::make_shared<Member>(std::move(files), checked_name(each->name, each->text)));
    }
  }
  given_ = members_.size();
  discover();
}

Member::Name Fleet::checked_name(const std::optional<std::string>& chosen, const std::string& given) const {
  const std::string name = chosen.value_or(slug(given));
  if (!fits_in_a_url(name)) {
    throw support::Error('"' + name + "\" cannot be a target's name; write NAME=TARGET with letters, digits, - and _");
  }
  if (find(name)) throw support::Error("two targets are named " + name + "; tell them apart with NAME=TARGET");
  return {name, chosen.has_value()};
}

void Fleet::add(const std::string& text, const std::optional<std::string>& chosen_name) {
  const std::optional<Target> target = client::names_a_file(text) ? std::nullopt : std::optional(Target(text));
  const std::string given = target ? target->name() : text;
  if (std::ranges::any_of(members_, [&](const auto& member) { return member->name() == given; })) return;

  const bool is_socket = target && !target->is_pid() && !target->is_tcp();
  const Member::Name name = checked_name(chosen_name, is_socket ? target->locate()->path : given);
  members_.push_back(target
                         ? std::make_shared<Member>(*target, name, store_, chosen_name.value_or(history_key(*target)))
                         : std::make_shared<Member>(text, name));
}

void Fleet::resume(const LocalProcess& process) {
  const std::string pid = std::to_string(process.pid);
  const std::span given = std::span(members_).first(given_);
  const auto waiting = std::ranges::find_if(
      given, [&](const auto& member) { return member->awaits_next_run() && member->is_next_run(process); });
  const auto has_it = [&](const auto& member) { return member->name() == pid && !member->awaits_next_run(); };
  if (waiting == given.end() || std::ranges::any_of(given, has_it) || !may_connect_to(process.agent_address())) return;
  (*waiting)->follow(Target(pid));
  // A pattern may have matched it while the last run's end was being explained.
  members_.erase(std::remove_if(members_.begin() + static_cast<ptrdiff_t>(given_), members_.end(), has_it),
                 members_.end());
}

void Fleet::discover() {
  if (patterns_.empty() && std::ranges::none_of(members_, &Member::awaits_next_run)) return;
  const auto is_long_gone = [](const std::shared_ptr<Member>& member) {
    const v1::TargetStatus status = member->history().status();
    return status.link() == v1::LINK_ENDED && status.silent_ns() > kMourning;
  };
  members_.erase(std::remove_if(members_.begin() + static_cast<ptrdiff_t>(given_), members_.end(), is_long_gone),
                 members_.end());
  for (const LocalProcess& process : LocalProcess::all()) {
    resume(process);
    const std::string pid = std::to_string(process.pid);
    const auto matches = [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), process.name.c_str(), 0) == 0;
    };
    if (members_.size() >= given_ + kMostDiscovered || std::ranges::none_of(patterns_, matches) || find(pid)) continue;
    const support::Address address = process.agent_address();
    const auto is_same = [&](const auto& member) { return member->name() == address.text(); };
    if (!may_connect_to(address) || std::ranges::any_of(members_, is_same)) continue;
    members_.push_back(std::make_shared<Member>(Target(pid), Member::Name{pid}, store_, history_key(Target(pid))));
  }
}

std::shared_ptr<Member> Fleet::find(std::string_view name) const {
  if (name.empty()) return members_.empty() ? nullptr : members_.front();
  if (const auto named = std::ranges::find(members_, name, &Member::path_name); named != members_.end()) return *named;
  if (const auto given = std::ranges::find(members_, name, &Member::name); given != members_.end()) return *given;
  const auto alias = aliases_.find(name);
  return alias != aliases_.end() ? alias->second : nullptr;
}

void Fleet::route(HttpServer& server, const std::string& path, const Handler& handler, Method method) const {
  const auto dispatch = [this, handler](const Request& request) {
    const std::string target = request.parameter("target");
    const auto member = find(target.empty() ? request.mount() : target);
    member ? handler(request, member) : request.fail(Status::not_found, "This server does not follow that target.");
  };
  server.route(path, dispatch, method == Method::post ? Role::controller : Role::reader, method);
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
