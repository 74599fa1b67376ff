#include <map>
#include <memory>

#include "sites.h"
#include "tern/analysis/judge.h"

namespace tern::analysis {

SiteNamer make_site_namer() {
  struct Memory {
    SiteNames names;
    std::map<std::string, std::string> answers;  // By the frames' files and addresses.
  };
  return [memory = std::make_shared<Memory>()](const v1::Survival& survival, const v1::Census::Entry& entry) {
    constexpr size_t kMostAnswers = 4096;
    std::string key;
    for (const v1::Census::Frame& frame : entry.frames()) {
      if (frame.module() >= static_cast<uint32_t>(survival.modules_size())) continue;
      const v1::Census::Module& module = survival.modules(static_cast<int>(frame.module()));
      key += module.path() + module.build_id() + '+' + std::to_string(frame.address()) + ' ';
    }
    if (memory->answers.size() >= kMostAnswers) memory->answers.clear();
    const auto [answer, is_new] = memory->answers.try_emplace(key);
    if (is_new) {
      v1::Census census;
      *census.mutable_modules() = survival.modules();
      answer->second = memory->names.name(census, entry);
    }
    return answer->second;
  };
}

}  // namespace tern::analysis
