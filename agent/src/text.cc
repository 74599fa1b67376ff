#include "tern/agent/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/time/time.h>
#include <cxxabi.h>
#include <iconv.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "tern/agent/error.h"

namespace tern::agent {
namespace {

// The position of the bracket that the one at `close` matches, or npos.
size_t opening(std::string_view text, size_t close, char bracket) {
  for (size_t i = close, depth = 0; i != std::string_view::npos; --i) {
    depth += static_cast<size_t>(text[i] == text[close]) - static_cast<size_t>(text[i] == bracket);
    if (depth == 0) return i;
  }
  return std::string_view::npos;
}

}  // namespace

std::string function_name(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  if (!text) return symbol;
  const std::string_view name = text.get();
  return std::string(name.substr(0, opening(name, name.rfind(')'), '(')));
}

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
  iconv_t converter = iconv_open("UTF-8", "UTF-8");
  if (reinterpret_cast<intptr_t>(converter) == -1) throw std::bad_alloc();
  std::string result(text);
  std::string scratch(text);
  // glibc accepts code points past Unicode's last, which is F4 8F BF BF.
  for (size_t i = 0; i < result.size(); ++i) {
    if (text.substr(i, 2) >= "\xf4\x90") result[i] = '?';
  }
  char* next = result.data();
  size_t left = result.size();
  while (left > 0) {
    char* out = scratch.data();
    size_t room = scratch.size();
    iconv(converter, &next, &left, &out, &room);
    if (left > 0) *next = '?';
  }
  iconv_close(converter);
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

std::string random_id() {
  std::string bytes(16, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    throw Error::from_errno(errno, "cannot get random bytes", "allow the getrandom system call");
  }
  return absl::BytesToHexString(bytes);
}

}  // namespace tern::agent
