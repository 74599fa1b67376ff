#include "tern/support/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/time/time.h>
#include <utf8.h>

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <memory>

namespace tern::support {

std::string_view trim(std::string_view text) {
  const auto trimmed = absl::StripAsciiWhitespace({text.data(), text.size()});
  return {trimmed.data(), trimmed.size()};
}

std::string lower_case(std::string_view text) { return absl::AsciiStrToLower(std::string(text)); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : std::string(trim(value));
}

std::string valid_utf8(std::string_view text) {
  std::string result;
  utf8::replace_invalid(text.begin(), text.end(), std::back_inserter(result), '?');
  return result;
}

std::string printable(std::string_view text) {
  const std::string valid = valid_utf8(text);
  std::string result;
  for (size_t i = 0; i < valid.size(); ++i) {
    const auto byte = static_cast<unsigned char>(valid[i]);
    const bool upper_control = byte == 0xc2 && static_cast<unsigned char>(valid[i + 1]) < 0xa0;  // U+0080 to U+009F
    if (upper_control) ++i;
    if (upper_control || absl::ascii_iscntrl(byte)) {
      result += "\\x" + absl::BytesToHexString(valid.substr(i, 1));
    } else {
      result += valid[i];
    }
  }
  return result;
}

std::optional<bool> parse_switch(std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word == "on" || word == "true" || word == "1") return true;
  if (word == "off" || word == "false" || word == "0") return false;
  return std::nullopt;
}

std::optional<int64_t> parse_duration(std::string_view text) {
  const std::string spelled = lower_case(trim(text));
  absl::Duration duration;
  const bool is_bare = spelled.find_first_not_of("0123456789.") == std::string::npos;
  if (!absl::ParseDuration(is_bare ? spelled + 's' : spelled, &duration)) return std::nullopt;
  const int64_t nanoseconds = absl::ToInt64Nanoseconds(duration);
  return nanoseconds > 0 && nanoseconds < INT64_MAX ? std::optional(nanoseconds) : std::nullopt;
}

std::string format_duration(int64_t nanoseconds) { return absl::FormatDuration(absl::Nanoseconds(nanoseconds)); }

std::string format(const char* pattern, ...) {
  va_list arguments;
  va_start(arguments, pattern);
  char* text = nullptr;
  const int size = vasprintf(&text, pattern, arguments);
  va_end(arguments);
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(void*)> owner(text, std::free);
  return {text, static_cast<size_t>(size)};
}

}  // namespace tern::support
