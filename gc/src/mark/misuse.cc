#include "mark/misuse.h"

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <string_view>

#include "tern/base/backtrace.h"
#include "tern/base/fatal.h"
#include "tern/base/symbolizer.h"

namespace tern::gc {
namespace {

// More than a container's calls nest, inlined or not.
constexpr size_t kMaxDepth = 32;

bool is_library_file(std::string_view file) {
  constexpr std::string_view kThisFile = __FILE__;
  constexpr std::string_view kRoot = kThisFile.substr(0, kThisFile.rfind("gc/src/"));
  constexpr std::string_view kHeaders[] = {"/tern/base/", "/tern/gc/", "/tern/sched/", "/include/c++/"};
  // Not always at the start: a relative path comes after the build directory.
  const size_t root = file.find(kRoot);
  const std::string_view within = root != file.npos ? file.substr(root + kRoot.size()) : "";
  return within.starts_with("gc/src/") || within.starts_with("sched/src/") ||
         std::ranges::any_of(kHeaders, [&](std::string_view part) { return file.find(part) != file.npos; });
}

SourceLine first_caller_outside_libraries() {
  base::Symbolizer symbolizer;
  std::array<uintptr_t, kMaxDepth> addresses;
  for (const uintptr_t address : std::span(addresses).first(base::capture_stack(addresses))) {
    std::array<base::SourceFrame, kMaxDepth> inlined;
    for (const base::SourceFrame& frame : symbolizer.at(address, inlined)) {
      if (frame.file != nullptr) {
        if (!is_library_file(frame.file)) return {frame.file, frame.line};
      } else if (frame.function == nullptr || !std::string_view(frame.function).starts_with("_ZN4tern2gc")) {
        return {};  // It may be the caller, and a later frame would take the blame.
      }
    }
  }
  return {};
}

}  // namespace

void report_misuse(SourceLine known, const char* format, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);

  SourceLine place = known;
  if (known.file == nullptr || is_library_file(known.file)) {
    if (const SourceLine caller = first_caller_outside_libraries(); caller.file != nullptr) place = caller;
  }
  if (place.file == nullptr) base::fatal("%s", text);
  base::fatal("%s:%d: %s", place.file, place.line, text);
}

}  // namespace tern::gc
