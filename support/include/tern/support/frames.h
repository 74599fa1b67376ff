// What functions are called, and whose they are.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tern::support {

// A symbol that is not mangled stays as it is.
std::string demangled(const std::string& symbol);
// Still mangled, but without Ptr's ABI tag, for a tool that demangles names itself.
std::string untagged_symbol(const std::string& symbol);
// For people: demangled, and without parameters. A lambda is "serve::{lambda#3}".
std::string function_name(const std::string& symbol);

enum class Owner : uint8_t { program, api, runtime };

// An allocator's entry counts as the runtime's. `file` may be empty.
Owner owner_of(std::string_view symbol, std::string_view file);

}  // namespace tern::support
