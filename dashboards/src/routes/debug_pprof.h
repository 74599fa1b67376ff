#pragma once

#include "fleet.h"
#include "http/errands.h"

namespace tern::dashboards {

// Each target's /debug/pprof/, as Go's net/http/pprof serves it.
void add_pprof_routes(HttpServer& server, const Fleet& fleet, Errands& errands);

}  // namespace tern::dashboards
