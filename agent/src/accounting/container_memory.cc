#include "accounting/container_memory.h"

#include "tern/base/cgroup.h"
#include "tern/base/limits.h"
#include "tern/base/settings.h"
#include "tern/support/cgroup_charge.h"

namespace tern::agent {

const std::string& container_directory() {
  static const auto* const directory =
      new std::string(support::charged_cgroup(std::string(base::Cgroup("memory").directory())));
  return *directory;
}

std::optional<v1::Container> measure_container() {
  const auto charge = support::read_cgroup_charge(container_directory());
  if (!charge) return std::nullopt;
  v1::Container container;
  container.set_charge_bytes(charge->total);
  container.set_anonymous_bytes(charge->anonymous);
  container.set_cache_bytes(charge->cache);
  container.set_shared_bytes(charge->shared);
  container.set_kernel_bytes(charge->kernel);
  container.set_oom_kills(charge->oom_kills);
  if (const int64_t limit = base::container_memory_limit(); limit != base::kNoLimit) container.set_limit_bytes(limit);
  return container;
}

}  // namespace tern::agent
