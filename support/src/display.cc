#include "tern/support/display.h"

#include <array>
#include <cinttypes>
#include <cmath>
#include <ctime>

#include "tern/base/nanos.h"
#include "tern/support/text.h"

namespace tern::support {
namespace {

std::string scaled(double value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; std::abs(value) >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  const int decimals = unit == units.begin() || std::abs(value) >= 99.95 ? 0 : std::abs(value) >= 9.995 ? 1 : 2;
  return format("%.*f %s", decimals, value, *unit);
}

}  // namespace

std::string show_bytes(double bytes) { return scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}); }

std::string show_time(int64_t nanoseconds) {
  if (nanoseconds == 0) return "0";
  if (nanoseconds < 60 * base::kSecond) return scaled(static_cast<double>(nanoseconds), 1000, {"ns", "us", "ms", "s"});
  const int64_t seconds = std::llround(static_cast<double>(nanoseconds) / base::kSecond);
  const int64_t minutes = seconds / 60;
  const int64_t hours = minutes / 60;
  if (hours == 0) return format("%" PRId64 "m%02" PRId64 "s", minutes, seconds % 60);
  if (hours < 24) return format("%" PRId64 "h%02" PRId64 "m", hours, minutes % 60);
  return format("%" PRId64 "d%02" PRId64 "h", hours / 24, hours % 24);
}

std::string show_share(double fraction) { return format("%.1f%%", 100 * fraction); }

std::string show_clock(int64_t unix_ns, const char* pattern) {
  const time_t seconds = unix_ns / base::kSecond;
  tm local{};
  std::array<char, 48> text{};
  strftime(text.data(), text.size(), pattern, localtime_r(&seconds, &local));
  return text.data();
}

std::string show_gc_percent(int percent) { return percent < 0 ? "off" : std::to_string(percent); }

std::string show_memory_limit(int64_t bytes) { return bytes == INT64_MAX ? "off" : show_bytes(bytes); }

std::string safe_line(std::string_view text) { return printable(text) + '\n'; }

std::string show_count(uint64_t count, const std::string& noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

}  // namespace tern::support
