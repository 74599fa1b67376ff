#include "spelling.h"

#include "tern/support/frames.h"

namespace tern::analysis {

bool is_anonymous_type(std::string_view name) {
  return name == kMallocName || name.starts_with(kMallocFrom) || support::storage_of(name) != support::Storage::none;
}

bool is_standard_header(std::string_view path) { return path.find("/include/c++/") != std::string_view::npos; }

std::string base_name(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

std::string show_place(const std::string& function, std::string_view file, int line) {
  return file.empty() ? function : function + " (" + base_name(file) + ':' + std::to_string(line) + ')';
}

void Blame::add_address(const std::string& address) {
  if (!is_settled()) addresses_.push_back(address);
}

void Blame::add_function(const std::string& name, std::string_view file, int line) {
  if (!is_settled() && name != "_start") function_ = show_place(name, file, line);
}

// The frames inside a wrapper of malloc were its helpers.
void Blame::add_library(std::string_view symbol) {
  if (!is_settled() && !symbol.starts_with("_Z") && support::is_library_code(symbol, {})) addresses_.clear();
}

std::string Blame::text() const {
  if (addresses_.empty()) return function_.empty() ? kLibraryCode : function_;
  if (!function_.empty()) return addresses_.front() + " under " + function_;
  std::string all;
  for (const std::string& address : addresses_) all += (all.empty() ? "" : " ") + address;
  return all;
}

}  // namespace tern::analysis
