#include "spelling.h"

namespace tern::analysis {

bool is_anonymous_type(std::string_view name) {
  return name == kMallocName || support::storage_of(name) != support::Storage::none;
}

bool is_standard_header(std::string_view path) { return path.find("/include/c++/") != std::string_view::npos; }

std::string base_name(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

std::string show_place(const std::string& function, std::string_view file, int line) {
  return file.empty() ? function : function + " (" + base_name(file) + ':' + std::to_string(line) + ')';
}

std::string show_under(const std::string& address, const std::string& caller) { return address + " under " + caller; }

}  // namespace tern::analysis
