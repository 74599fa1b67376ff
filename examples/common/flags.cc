#include "common/flags.h"

#include <getopt.h>

#include <charconv>
#include <cstdio>
#include <string_view>

namespace service {
namespace {

using std::chrono::milliseconds;

std::string shown(const std::string& text) { return text; }
std::string shown(milliseconds time) { return std::to_string(time.count()); }

bool parse(std::string_view text, std::string& value) {
  value = text;
  return true;
}

bool parse(std::string_view text, milliseconds& value) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  value = milliseconds(count);
  return error == std::errc() && end == text.end() && count > 0;
}

}  // namespace

std::optional<int> parse_flags(int argc, char** argv, const std::vector<Flag>& flags) {
  std::string usage = std::string("usage: ") + argv[0] + " [FLAG...]\n";
  std::vector<option> options;
  for (const Flag& flag : flags) {
    options.push_back({flag.name, required_argument, nullptr, static_cast<int>(options.size())});
    const std::string value = std::visit([](const auto* value) { return shown(*value); }, flag.value);
    usage.append("  --").append(flag.name).append(" ").append(flag.placeholder).append("\n      ").append(flag.help);
    usage.append(value.empty() ? "\n" : " (default " + value + ")\n");
  }
  options.insert(options.end(), {{"help", no_argument, nullptr, 'h'}, {}});

  int found = 0;
  while ((found = getopt_long(argc, argv, "l:h", options.data(), nullptr)) != -1 && found != 'h' && found != '?') {
    const Flag& flag = flags[found == 'l' ? 0 : found];
    if (!std::visit([](auto* value) { return parse(optarg, *value); }, flag.value)) {
      std::fprintf(stderr, "--%s takes a positive number of milliseconds, not '%s'\n", flag.name, optarg);
      return 2;
    }
  }
  if (found == -1 && optind == argc) return std::nullopt;
  std::fputs(usage.c_str(), found == 'h' ? stdout : stderr);
  return found == 'h' ? 0 : 2;
}

}  // namespace service
