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

// An allocator's entry counts as the runtime's. `file` may be empty, and so may `object`, the path of the ELF file.
Owner owner_of(std::string_view symbol, std::string_view file, std::string_view object = {});

// Whether it is the C or C++ library's, or a C function that only wraps malloc, such as xmalloc. An allocation is
// blamed on the first frame that is the program's and none of these. Any of the three may be empty.
bool is_library_code(std::string_view symbol, std::string_view file, std::string_view object = {});

}  // namespace tern::support
