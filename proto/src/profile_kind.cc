#include "tern/proto/profile_kind.h"

#include <algorithm>
#include <array>

namespace tern::proto {
namespace {

// In the schema's order, after its zero.
constexpr std::array kNames{"heap", "allocs", "goroutine", "cpu", "block", "mutex", "trace"};
static_assert(kNames.size() == v1::ProfileKind_MAX);

}  // namespace

const char* profile_name(v1::ProfileKind kind) { return kNames.at(static_cast<size_t>(kind) - 1); }

std::optional<v1::ProfileKind> profile_named(std::string_view name) {
  const auto found = std::ranges::find(kNames, name);
  return found != kNames.end() ? std::optional(static_cast<v1::ProfileKind>(found - kNames.begin() + 1)) : std::nullopt;
}

}  // namespace tern::proto
