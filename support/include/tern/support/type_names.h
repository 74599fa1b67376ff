// The names that compilers give to types, as people would write them. Any text may be passed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tern::support {

// Ends the name of an object that shares its block with a std::shared_ptr's counts.
inline constexpr std::string_view kSharedSuffix = " (make_shared)";
inline constexpr std::string_view kPoolName = "tern::Pool";

// Without the namespaces and template arguments that nobody writes.
std::string plain_name(std::string name);
// Likewise, and Tern's inner types go by what they are for: "array of data", "node of std::map<int, tern::Ptr<T>>".
std::string plain_type(const std::string& name);

// What a container keeps in objects of a type.
enum class Storage : uint8_t {
  none,   // It is a type of the program's.
  array,  // Elements, or the way to its nodes. The name does not say of which type.
  node,   // Elements of a standard container, which the name gives.
};
Storage storage_of(std::string_view plain_type);
// For a node: "std::map<int, tern::Ptr<T>>". Otherwise empty.
std::string_view container_of(std::string_view plain_type);

}  // namespace tern::support
