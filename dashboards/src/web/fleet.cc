#include "web/fleet.h"

#include <algorithm>

#include "tern/agent/error.h"
#include "verb.h"

namespace tern::dashboards {

void ReportingHistory::failed(const Failure& failure) {
  const std::string before = status().problem();
  History::failed(failure);
  if (status().problem() != before) notify(failure.message);
}

Fleet::Fleet(const std::vector<std::string>& targets) {
  for (const std::string& text : targets) {
    const Target target(text);
    if (!target.locate()) throw agent::Error("process " + target.name() + " is not running");
    if (find(target.name()) == nullptr) members_.emplace_back(target);
  }
}

const Fleet::Member* Fleet::find(std::string_view name) const {
  const auto found = name.empty() ? members_.begin() : std::ranges::find(members_, name, &Member::name);
  return found == members_.end() ? nullptr : &*found;
}

}  // namespace tern::dashboards
