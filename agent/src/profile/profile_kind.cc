// Apart from the profiler, which starts sampling in any program that links it.
#include "profile/profile_kind.h"

#include "tern/proto/profile_kind.h"
#include "tern/support/error.h"

namespace tern {

// The schema lists the kinds in the same order, after its zero.
static_assert(static_cast<int>(ProfileKind::cpu) + 1 == v1::PROFILE_KIND_CPU);
static_assert(static_cast<int>(ProfileKind::trace) + 1 == v1::ProfileKind_MAX);

ProfileKind agent::to_kind(v1::ProfileKind kind) {
  if (kind <= v1::PROFILE_KIND_UNSPECIFIED || kind > v1::ProfileKind_MAX)
    throw support::Error("the profile's kind is unknown");
  return static_cast<ProfileKind>(kind - 1);
}

const char* profile_name(ProfileKind kind) {
  return proto::profile_name(static_cast<v1::ProfileKind>(static_cast<int>(kind) + 1));
}

std::optional<ProfileKind> profile_named(std::string_view name) {
  const auto kind = proto::profile_named(name);
  return kind ? std::optional(agent::to_kind(*kind)) : std::nullopt;
}

}  // namespace tern
