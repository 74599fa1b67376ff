// What reports call types, files and places in the code.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tern/support/type_names.h"

namespace tern::analysis {

using support::plain_name;
using support::plain_type;

inline constexpr std::string_view kMallocName = "malloc block";
// Starts the name of the blocks that are put down to one site.
inline constexpr std::string_view kMallocFrom = "malloc block from ";

// Whether the plain name is that of malloc's blocks or of a container's storage, and not a type of the program's.
bool is_anonymous_type(std::string_view name);

bool is_standard_header(std::string_view path);
std::string base_name(std::string_view path);
// "f (file.cc:12)".
std::string show_place(const std::string& function, std::string_view file, int line);

// The name of a site that has no frame of the program's own.
inline constexpr const char* kLibraryCode = "library code";

// Chooses what an allocation is blamed on, from its frames, the innermost first.
class Blame {
 public:
  // Of the program, as "file+0xADDRESS", if it has no symbol.
  void add_address(const std::string& address);
  void add_function(const std::string& name, std::string_view file, int line);
  void add_library(std::string_view symbol);

  // No later frame will change the text.
  bool is_settled() const { return !function_.empty() || addresses_.size() == kMostAddresses; }
  // "f (file.cc:12)", "redis+0x1234 under f", several addresses, or kLibraryCode.
  std::string text() const;

 private:
  static constexpr size_t kMostAddresses = 8;

  std::vector<std::string> addresses_;
  std::string function_;
};

}  // namespace tern::analysis
