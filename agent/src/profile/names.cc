// Apart from the profiler, which starts sampling in any program that links it.
#include <algorithm>
#include <array>

#include "tern/profile.h"

namespace tern {
namespace {

constexpr std::array kNames{"heap", "allocs", "goroutine", "cpu", "block", "mutex", "trace"};
static_assert(kNames.size() == static_cast<size_t>(ProfileKind::trace) + 1);

}  // namespace

const char* profile_name(ProfileKind kind) { return kNames.at(static_cast<size_t>(kind)); }

std::optional<ProfileKind> profile_named(std::string_view name) {
  const auto found = std::ranges::find(kNames, name);
  return found != kNames.end() ? std::optional(static_cast<ProfileKind>(found - kNames.begin())) : std::nullopt;
}

}  // namespace tern
