// Handling of text that comes from outside.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tern::agent {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

// The variable without surrounding space; empty if it is unset.
std::string environment(const char* name);

// `text` with '?' for each byte that is not UTF-8. Protobuf rejects a whole message for one such byte.
std::string valid_utf8(std::string_view text);

// `text` with control characters spelled out as \x1b, so that a terminal shows it and does not obey it.
std::string printable(std::string_view text);

// Reads 90s, 1h30m or 250ms as Go does, and a bare number as seconds. In nanoseconds; nothing unless it is above zero.
std::optional<int64_t> parse_duration(std::string_view text);
std::string format_duration(int64_t nanoseconds);

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);

// A symbol for people: demangled, and without its parameters.
std::string function_name(const std::string& symbol);

// 128 random bits in hexadecimal.
std::string random_id();

// The number, if `text` is nothing but a decimal that fits.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

}  // namespace tern::agent
