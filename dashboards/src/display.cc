#include "display.h"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cmath>
#include <ctime>

#include "tern/agent/text.h"
#include "tern/base/internal/os.h"

namespace tern::dashboards {
namespace {

using agent::format;

std::string scaled(double value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; std::abs(value) >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  const int decimals = unit == units.begin() || std::abs(value) >= 99.95 ? 0 : std::abs(value) >= 9.995 ? 1 : 2;
  return format("%.*f %s", decimals, value, *unit);
}

size_t characters(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string show_value(const v1::Setting& setting) {
  if (!setting.value().ends_with('%')) return setting.value();
  if (setting.effective() == INT64_MAX) return "none (" + setting.value() + " of a container's limit)";
  return show_bytes(setting.effective()) + " (" + setting.value() + " of the container's limit)";
}

std::string show_source(const v1::Setting& setting) {
  if (setting.source() == v1::SOURCE_DEFAULT) return "default";
  if (setting.source() == v1::SOURCE_ENVIRONMENT) return "from the environment";
  if (setting.source() != v1::SOURCE_CONTROL) return "set by the program";
  std::string source = "set by " + setting.changed_by() + " at " + show_clock(setting.changed_unix_ns(), "%F %T");
  if (setting.reverts_in_ns() == 0) return source;
  return source + "; reverts to " + setting.reverts_to() + " in " + show_time(setting.reverts_in_ns());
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

std::string safe_line(std::string_view text) { return agent::printable(text) + '\n'; }

std::string show_count(uint64_t count, const std::string& noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

std::string show_process(const v1::Process& process, const v1::Sample& sample) {
  return agent::printable(process.name() + ", pid " + std::to_string(process.pid()) + " on " + process.host() +
                          ", up " + show_time(sample.uptime_ns()) +
                          (process.preloaded() ? ", on Tern's malloc alone" : ""));
}

std::string show_table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<Row> shown = rows;
  std::vector<size_t> widths;
  for (Row& row : shown) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], characters(row[i] = agent::printable(row[i])));
  }
  std::string text;
  for (const Row& row : shown) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - characters(row[i]), ' ');
      line += (i < alignment.size() && alignment[i] == 'r' ? padding + row[i] : row[i] + padding) + "  ";
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string show_settings(const google::protobuf::RepeatedPtrField<v1::Setting>& settings) {
  std::vector<Row> rows;
  for (const v1::Setting& setting : settings)
    rows.push_back({setting.name(), show_value(setting), show_source(setting)});
  return show_table(rows);
}

}  // namespace tern::dashboards
