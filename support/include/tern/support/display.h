// Numbers as people read them.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

namespace tern::support {

// Each has about three digits: 1.21 GiB, 340 us, 3h12m, 4.2%.
std::string show_bytes(double bytes);
std::string show_time(int64_t nanoseconds);
std::string show_share(double fraction);
std::string show_bytes(std::integral auto bytes) { return show_bytes(static_cast<double>(bytes)); }

// In the local time zone. `pattern` is strftime's.
std::string show_clock(int64_t unix_ns, const char* pattern);

// Each is "off" if it is.
std::string show_gc_percent(int percent);
std::string show_memory_limit(int64_t bytes);

// "1 object", "2 objects".
std::string show_count(uint64_t count, const std::string& noun);

// Untrusted text as a line that is safe for a terminal.
std::string safe_line(std::string_view text);

}  // namespace tern::support
