#include "tern/support/frames.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "tern/base/symbol_names.h"
#include "tern/support/text.h"

namespace tern::support {
namespace {

using Words = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Words prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool is_terns_file(std::string_view file) {
  constexpr std::string_view kThisFile = __FILE__;
  constexpr std::string_view kRoot = kThisFile.substr(0, kThisFile.rfind("support/src/"));
  const size_t root = file.find(kRoot);  // A relative path comes after the build directory.
  return file.find("/include/tern/") != std::string_view::npos ||
         (root != std::string_view::npos &&
          starts_with_any(file.substr(root + kRoot.size()), {"base/src/", "heap/src/", "gc/src/", "sched/src/"}));
}

bool is_file_named(std::string_view path, Words prefixes) {
  return starts_with_any(path.substr(path.rfind('/') + 1), prefixes);
}

// From the outermost namespace or class on. A lambda's is that of the function around it.
std::string_view scope_of(std::string_view symbol) {
  if (symbol.starts_with("_Z")) symbol.remove_prefix(std::min(symbol.find_first_not_of("_ZNKORL"), symbol.size()));
  return symbol;
}

// Debug information gives a C++ function of internal linkage no mangled name either.
bool wraps_malloc(std::string_view symbol, std::string_view file) {
  if (symbol.starts_with("_Z") || !(file.empty() || file.ends_with(".c") || file.ends_with(".h"))) return false;
  const std::string name = lower_case(symbol);
  return std::ranges::any_of(Words{"malloc", "calloc", "realloc", "zalloc", "memalign", "strdup", "strndup"},
                             [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

// The position of the parenthesis that the one at `close` matches, or npos.
size_t opening(std::string_view text, size_t close) {
  for (size_t i = close, depth = 0; i != std::string_view::npos; --i) {
    depth += static_cast<size_t>(text[i] == ')') - static_cast<size_t>(text[i] == '(');
    if (depth == 0) return i;
  }
  return std::string_view::npos;
}

// "serve(int)::{lambda(char)#3}::operator()" becomes "serve::{lambda#3}".
void shorten_lambdas(std::string& name) {
  for (const std::string_view after : {")#", ")::{lambda", ") const::{lambda"}) {
    for (size_t close = name.find(after); close != std::string::npos; close = name.find(after, close + 1)) {
      const size_t open = opening(name, close);
      if (open == std::string::npos || name.substr(open).starts_with("(anonymous namespace)")) continue;
      name.erase(open, close - open + after.find_first_of("#:"));
      close = open;
    }
  }
  constexpr std::string_view kCall = "}::operator()";
  for (size_t at = 0; (at = name.find(kCall, at)) != std::string::npos;) name.erase(++at, kCall.size() - 1);
}

}  // namespace

std::string demangled(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  return text ? base::without(base::kPtrTag, text.get()) : symbol;
}

std::string untagged_symbol(const std::string& symbol) {
  const std::string untagged = base::without(base::kMangledPtrTag, symbol);
  // The same letters can also span the end of one name and the whole of the next.
  return untagged != symbol && demangled(untagged) == demangled(symbol) ? untagged : symbol;
}

std::string function_name(const std::string& symbol) {
  std::string name = demangled(symbol);
  if (name == symbol) return name;
  name = name.substr(0, opening(name, name.rfind(')')));
  shorten_lambdas(name);
  return name;
}

bool is_library_code(std::string_view symbol, std::string_view file, std::string_view object) {
  // The ABI abbreviates std, and its allocator, strings and streams.
  const Words standard{"St", "Sa", "Sb", "Ss", "Si", "So", "Sd", "9__gnu_cxx", "10__cxxabiv1"};
  return (symbol.starts_with("_Z") && starts_with_any(scope_of(symbol), standard)) ||
         file.find("/include/c++/") != std::string_view::npos || wraps_malloc(symbol, file) ||
         is_file_named(object, {"libstdc++.", "libc++.", "libc++abi.", "libgcc_s.", "libc.so", "ld-linux"});
}

Owner owner_of(std::string_view symbol, std::string_view file, std::string_view object) {
  // A stripped library has no names to tell it by.
  if (is_file_named(object, {"libtern_malloc.so"}) || (symbol.empty() && is_file_named(object, {"libtern_"})))
    return Owner::runtime;
  const std::string_view scope = scope_of(symbol);
  if (starts_with_any(scope, {"4tern4base", "4tern4heap", "4tern2gc", "4tern5sched", "4tern12_GLOBAL__N", "tern_"})) {
    return Owner::runtime;
  }
  if (scope.starts_with("4tern") && (file.empty() || is_terns_file(file))) return Owner::api;
  const Words allocators{"malloc", "calloc",   "realloc", "reallocarray",  "aligned_alloc",
                         "valloc", "memalign", "pvalloc", "posix_memalign"};
  const bool allocates = std::ranges::count(allocators, scope) != 0 || starts_with_any(symbol, {"_Znw", "_Zna"});
  return allocates || is_terns_file(file) ? Owner::runtime : Owner::program;
}

}  // namespace tern::support
