// The page's files, which the build puts in the binary.
#pragma once

#include <string_view>

namespace tern::dashboards {

class HttpServer;

// Defined by embed.cmake. Empty if there is no such file.
std::string_view embedded_file(std::string_view name);

void add_asset_routes(HttpServer& server);

}  // namespace tern::dashboards
