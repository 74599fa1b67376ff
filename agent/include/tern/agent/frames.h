// For the command, which names some frames itself.
#pragma once

#include <string>

namespace tern::agent {

// Whether a function belongs to Tern or is an allocator's entry. `file` may be empty.
bool is_terns_frame(const std::string& symbol, const std::string& file);

}  // namespace tern::agent
