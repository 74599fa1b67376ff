#pragma once

#include "fleet.h"
#include "http/errands.h"

namespace tern::dashboards {

// What the page asks for besides its feed. Each answer is a message of the schema, as JSON.
void add_api_routes(HttpServer& server, const Fleet& fleet, Errands& errands);

}  // namespace tern::dashboards
