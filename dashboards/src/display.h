// Numbers and tables as people read them.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tern/v1/agent.pb.h"

namespace tern::dashboards {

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

// "cache, pid 12 on db1, up 3h12m".
std::string show_process(const v1::Process& process, const v1::Sample& sample);

// Untrusted text as a line that is safe for a terminal.
std::string safe_line(std::string_view text);

// Lines whose columns line up. Cells may be untrusted. `alignment` has an 'r' for each column that is set to the right.
using Row = std::vector<std::string>;
std::string show_table(const std::vector<Row>& rows, std::string_view alignment = "");

// Each value, and where it came from.
std::string show_settings(const google::protobuf::RepeatedPtrField<v1::Setting>& settings);

}  // namespace tern::dashboards
