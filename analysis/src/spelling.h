// The names that compilers give to types and functions, as people would write them.
#pragma once

#include <string>
#include <string_view>

namespace tern::analysis {

inline constexpr std::string_view kMallocName = "malloc block";
inline constexpr std::string_view kPoolName = "tern::Pool";

// Without the namespaces and template arguments that nobody writes.
std::string plain_name(std::string name);
// Likewise, and Tern's inner types go by what they are for.
std::string plain_type(const std::string& name);

// Whether the plain name is that of malloc's blocks or of Tern's arrays, and so says little by itself.
bool is_anonymous_type(std::string_view name);
// Those of them that containers link to others of their kind, in chains of any length.
bool is_node_type(std::string_view name);

bool is_standard_header(std::string_view path);
std::string base_name(std::string_view path);
// "f (file.cc:12)".
std::string show_place(const std::string& function, std::string_view file, int line);

}  // namespace tern::analysis
