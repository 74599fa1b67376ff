#include "tables.h"

#include <algorithm>

#include "tern/support/display.h"
#include "tern/support/text.h"

namespace tern::cli {
namespace {

size_t characters(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string show_value(const v1::Setting& setting) {
  if (!setting.value().ends_with('%')) return setting.value();
  if (setting.effective() == INT64_MAX) return "none (" + setting.value() + " of a container's limit)";
  return support::show_bytes(setting.effective()) + " (" + setting.value() + " of the container's limit)";
}

std::string show_source(const v1::Setting& setting) {
  if (setting.source() == v1::SOURCE_DEFAULT) return "default";
  if (setting.source() == v1::SOURCE_ENVIRONMENT) return "from the environment";
  if (setting.source() != v1::SOURCE_CONTROL) return "set by the program";
  std::string source =
      "set by " + setting.changed_by() + " at " + support::show_clock(setting.changed_unix_ns(), "%F %T");
  if (setting.reverts_in_ns() == 0) return source;
  return source + "; reverts to " + setting.reverts_to() + " in " + support::show_time(setting.reverts_in_ns());
}

}  // namespace

std::string show_process(const v1::Process& process, const v1::Sample& sample) {
  return support::printable(process.name() + ", pid " + std::to_string(process.pid()) + " on " + process.host() +
                            ", up " + support::show_time(sample.uptime_ns()) +
                            (process.preloaded() ? ", on Tern's malloc alone" : ""));
}

std::string show_table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<Row> shown = rows;
  std::vector<size_t> widths;
  for (Row& row : shown) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], characters(row[i] = support::printable(row[i])));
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

}  // namespace tern::cli
