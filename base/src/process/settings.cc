#include "tern/base/settings.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "tern/base/fatal.h"
#include "tern/base/settings_syntax.h"
#include "tern/base/supervisor.h"

namespace tern::base {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return trim_setting(value != nullptr ? value : "");
}

// The start of `text`, with whatever could drive a terminal replaced.
std::array<char, 80> printable(std::string_view text) {
  std::array<char, 80> out{};
  std::ranges::transform(text.substr(0, out.size() - 1), out.begin(),
                         [](char c) { return c >= ' ' && c <= '~' ? c : '?'; });
  return out;
}

template <typename T>
void read_variable(const char* name, Parsed<T> (*parse)(std::string_view), T& setting) {
  const std::string_view text = environment(name);
  if (text.empty()) return;
  const Parsed<T> parsed = parse(text);
  if (!parsed) {
    // The mistake is the operator's, so stack traces would only bury the message.
    supervisor = nullptr;
    fatal("malformed %s=%s: %s", name, printable(text).data(), parsed.error);
  }
  setting = parsed.value;
}

Settings read_settings() {
  Settings result;
  read_variable("GOGC", parse_gc_percent, result.gc_percent);
  read_variable("GOMEMLIMIT", parse_memory_limit, result.memory_limit);
  read_variable("GOMAXPROCS", parse_max_procs, result.max_procs);
  read_variable("TERN_STACK", parse_stack_size, result.stack_size);
  read_variable("GOTRACEBACK", parse_traceback, result.traceback);
  // Said here and not in debug_settings(), so that a program that only has Tern's malloc preloaded stays quiet.
  if (const std::string_view item = parse_debug(environment("GODEBUG")).skipped; !item.empty()) {
    print("tern: ignoring %s in GODEBUG: write items like gctrace=1, with commas between them\n",
          printable(item).data());
  }
  return result;
}

}  // namespace

const DebugSettings& debug_settings() {
  static const DebugSettings parsed = parse_debug(environment("GODEBUG")).value;
  return parsed;
}

const Settings& settings() {
  static const Settings parsed = read_settings();
  return parsed;
}

}  // namespace tern::base
