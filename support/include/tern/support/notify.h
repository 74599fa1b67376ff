#pragma once

#include <string_view>

namespace tern::support {

// Writes "tern: `text`" to stderr, safely for a terminal.
void notify(std::string_view text);

}  // namespace tern::support
