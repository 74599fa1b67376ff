// The loops of the process, by the host that they have connections to.
#pragma once

#include <system_error>

#include "loop.h"

namespace tern::curl {

// Runs a transfer in a loop that is likely to have an idle connection for it.
std::error_code run_in_pool(CURL* easy, Sharing sharing, const Context& context);

void close_idle_loops();

}  // namespace tern::curl
