#pragma once

#include <string>
#include <string_view>

namespace tern::agent {

// Each throws Error.

// So that a long recording is not lost to a mistyped path. It changes nothing.
void check_writable(const std::string& path);
void write_file(const std::string& path, std::string_view contents);

}  // namespace tern::agent
