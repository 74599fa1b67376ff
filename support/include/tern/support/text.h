// Handling of text that comes from outside.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tern::support {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

// The variable without surrounding space; empty if it is unset.
std::string environment(const char* name);

// `text` with '?' for whatever is not UTF-8. Protobuf rejects a whole message for one such byte.
std::string valid_utf8(std::string_view text);

// `text` with control characters spelled out as \x1b, so that a terminal shows it and does not obey it.
std::string printable(std::string_view text);

// Reads on, true and 1, or off, false and 0.
std::optional<bool> parse_switch(std::string_view text);

// Reads 90s, 1h30m or 250ms as Go does, and a bare number as seconds. In nanoseconds; nothing unless it is above zero.
std::optional<int64_t> parse_duration(std::string_view text);
std::string format_duration(int64_t nanoseconds);

[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);

}  // namespace tern::support
