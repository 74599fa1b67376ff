#include "web/fleet.h"

#include <algorithm>
#include <cctype>
#include <functional>

#include "tern/agent/error.h"
#include "verb.h"

namespace tern::dashboards {
namespace {

bool is_plain(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_' || c == '.' || c == ':';
}

bool fits_in_a_url(const std::string& name) {
  return std::ranges::all_of(name, is_plain) && name.find_first_not_of('.') != std::string::npos;
}

// 1234, db1:7071, or run-cache-tern.sock for unix:/run/cache/tern.sock.
std::string default_name(const Target& target) {
  std::string name = target.is_pid() || target.is_tcp() ? target.name() : target.locate()->path;
  std::erase_if(name, [](char c) { return c == '[' || c == ']'; });
  std::ranges::replace_if(name, std::not_fn(is_plain), '-');
  return name.substr(std::min(name.find_first_not_of("-."), name.size()));
}

}  // namespace

void ReportingHistory::failed(const Failure& failure) {
  const std::string before = status().problem();
  History::failed(failure);
  if (status().problem() != before) notify(failure.message);
}

Fleet::Fleet(const std::vector<std::string>& targets) {
  for (const std::string& text : targets) {
    const size_t equals = text.find('=');
    const bool is_named = equals < text.find_first_of(":/");
    const Target target(is_named ? text.substr(equals + 1) : text);
    if (!target.locate()) throw agent::Error("process " + target.name() + " is not running");
    if (find(target.name()) != nullptr) continue;
    const std::string name = is_named ? text.substr(0, equals) : default_name(target);
    if (!fits_in_a_url(name)) {
      throw agent::Error('"' + name + "\" cannot be a target's name; write NAME=TARGET with letters, digits, - and _");
    }
    if (std::ranges::count(members_, "/t/" + name, &Member::path) != 0) {
      throw agent::Error("two targets are named " + name + "; tell them apart with NAME=TARGET");
    }
    members_.emplace_back(target, name);
  }
}

const Fleet::Member* Fleet::find(std::string_view name) const {
  const auto found = name.empty() ? members_.begin() : std::ranges::find(members_, name, &Member::name);
  return found == members_.end() ? nullptr : &*found;
}

}  // namespace tern::dashboards
