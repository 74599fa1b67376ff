// Keeping Ptr's ABI tag, which is for the linker, out of the names that people read.
#pragma once

#include <string>
#include <string_view>

namespace tern::base {

// It follows Ptr and the types that hold one, and the name of a function or variable whose type mentions any of them.
inline constexpr std::string_view kPtrTag = "[abi:tern]", kMangledPtrTag = "B4tern";

inline std::string without(std::string_view tag, std::string name) {
  for (size_t at = 0; (at = name.find(tag, at)) != std::string::npos;) name.erase(at, tag.size());
  return name;
}

}  // namespace tern::base
