#include "tern/support/frames.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "tern/base/symbol_names.h"

namespace tern::support {
namespace {

using Words = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Words prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool is_terns_file(std::string_view file) {
  constexpr std::string_view kThisFile = __FILE__;
  constexpr std::string_view kRoot = kThisFile.substr(0, kThisFile.rfind("support/src/"));
  return file.find("/include/tern/") != std::string_view::npos ||
         (file.starts_with(kRoot) &&
          starts_with_any(file.substr(kRoot.size()), {"base/src/", "heap/src/", "gc/src/", "sched/src/"}));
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

Owner owner_of(std::string_view symbol, std::string_view file) {
  std::string_view scope = symbol;
  if (scope.starts_with("_Z")) scope.remove_prefix(std::min(scope.find_first_not_of("_ZNKOR"), scope.size()));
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
