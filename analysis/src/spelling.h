// What reports call types, files and places in the code.
#pragma once

#include <string>
#include <string_view>

#include "tern/support/type_names.h"

namespace tern::analysis {

using support::plain_name;
using support::plain_type;

inline constexpr std::string_view kMallocName = "malloc block";

// Whether the plain name is that of malloc's blocks or of a container's storage, and not a type of the program's.
bool is_anonymous_type(std::string_view name);

bool is_standard_header(std::string_view path);
std::string base_name(std::string_view path);
// "f (file.cc:12)".
std::string show_place(const std::string& function, std::string_view file, int line);
// For a place without a symbol: "redis+0x1234 under main".
std::string show_under(const std::string& address, const std::string& caller);

}  // namespace tern::analysis
