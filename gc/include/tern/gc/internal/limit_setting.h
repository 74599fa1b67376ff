// The memory limit as it was set, which may be a share of the container's. For the agent, which must put it back.
#pragma once

#include "tern/base/settings.h"

namespace tern::gc {

base::MemoryLimit memory_limit_setting();
void set_memory_limit_setting(base::MemoryLimit setting);

}  // namespace tern::gc
