// The one parser of settings, for the environment and for changes at run time. Every function is pure and allocates
// nothing. All of them ignore letter case, and spaces or quotes around the text. docs/settings.md has the grammar.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tern/base/settings.h"

namespace tern::base {

template <typename T>
struct Parsed {
  T value{};
  const char* error = nullptr;  // Static text: what is wrong, and a right spelling.

  explicit operator bool() const { return error == nullptr; }
};

inline constexpr size_t kMinStackSize = size_t{16} << 10;
inline constexpr size_t kMaxStackSize = size_t{1} << 30;

// `text` without surrounding spaces and matching quotes. A variable that is empty after this counts as unset.
std::string_view trim_setting(std::string_view text);

// A number of bytes: 700, 700MiB, 700 Mi, 1.5GiB or 700MB.
Parsed<int64_t> parse_size(std::string_view text);

// GOGC. Off is kGcOff.
Parsed<int> parse_gc_percent(std::string_view text);

// GOMEMLIMIT: a size, a percentage or off.
Parsed<MemoryLimit> parse_memory_limit(std::string_view text);

// GOMAXPROCS. Zero stands for the default.
Parsed<int> parse_max_procs(std::string_view text);

// TERN_STACK.
Parsed<size_t> parse_stack_size(std::string_view text);

// GOTRACEBACK.
Parsed<Traceback> parse_traceback(std::string_view text);

struct ParsedDebug {
  DebugSettings value;
  std::string_view skipped;  // The last item that names a known key but gives it no integer. Part of the input.
};

// GODEBUG. It never fails, because Go programs in the same environment read it too.
ParsedDebug parse_debug(std::string_view text);

}  // namespace tern::base
