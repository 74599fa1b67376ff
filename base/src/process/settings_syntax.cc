#include "tern/base/settings_syntax.h"

#include <algorithm>
#include <optional>

#include "tern/base/fields.h"

namespace tern::base {
namespace {

__extension__ using Wide = __int128;

constexpr std::string_view kDigits = "0123456789";
constexpr int64_t kMaxFractionScale = 1'000'000'000'000'000'000;

struct Unit {
  std::string_view name;
  int64_t bytes;
};

// A lone K, M, G or T is left out: it is binary to Docker and Java, decimal to Kubernetes, and there `m` is milli.
constexpr Unit kUnits[] = {
    {"", 1},
    {"b", 1},
    {"kib", 1L << 10},
    {"ki", 1L << 10},
    {"kb", 1'000},
    {"mib", 1L << 20},
    {"mi", 1L << 20},
    {"mb", 1'000'000},
    {"gib", 1L << 30},
    {"gi", 1L << 30},
    {"gb", 1'000'000'000},
    {"tib", 1L << 40},
    {"ti", 1L << 40},
    {"tb", 1'000'000'000'000},
};

struct DebugKey {
  std::string_view name;
  int DebugSettings::* field;
};

constexpr DebugKey kDebugKeys[] = {
    {"gctrace", &DebugSettings::gctrace},
    {"gcpacertrace", &DebugSettings::gcpacertrace},
    {"gccheckmark", &DebugSettings::gccheckmark},
    {"clobberfree", &DebugSettings::clobberfree},
    {"gcgenerations", &DebugSettings::gcgenerations},
    {"madvdontneed", &DebugSettings::madvdontneed},
    {"disablethp", &DebugSettings::disablethp},
    {"mallocthread", &DebugSettings::mallocthread},
    {"schedtrace", &DebugSettings::schedtrace},
    {"asyncpreemptoff", &DebugSettings::asyncpreemptoff},
    {"containermaxprocs", &DebugSettings::containermaxprocs},
    {"updatemaxprocs", &DebugSettings::updatemaxprocs},
    {"memprofilerate", &DebugSettings::memprofilerate},
};

// Not tolower: the host's locale must not change what a setting means.
bool is_word(std::string_view text, std::string_view lower_case) {
  return std::ranges::equal(text, lower_case, {}, [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  text.remove_prefix(digits.size());
  return digits;
}

// A non-negative decimal number and what follows it. Integers keep it exact where a double would round.
struct Quantity {
  Wide whole = 0;  // Above kNoLimit if it overflowed.
  int64_t fraction = 0;
  int64_t fraction_scale = 1;
  std::string_view unit;

  Wide times(int64_t factor) const { return whole * factor + Wide{fraction} * factor / fraction_scale; }
};

std::optional<Quantity> to_quantity(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  Quantity quantity;
  std::string_view digits = take_digits(text);
  for (const char digit : digits) quantity.whole = std::min(quantity.whole * 10 + (digit - '0'), Wide{kNoLimit} + 1);
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    digits = take_digits(text);
    for (const char digit : digits) {
      if (quantity.fraction_scale == kMaxFractionScale) break;
      quantity.fraction = quantity.fraction * 10 + (digit - '0');
      quantity.fraction_scale *= 10;
    }
  }
  // Go takes "-0".
  if (digits.empty() || (negative && (quantity.whole != 0 || quantity.fraction != 0))) return std::nullopt;
  quantity.unit = trim_spaces(text);
  return quantity;
}

Parsed<MemoryLimit> parse_share(std::string_view text) {
  if (const auto quantity = to_quantity(text); quantity && quantity->unit == "%") {
    const double percent = static_cast<double>(quantity->whole) +
                           static_cast<double>(quantity->fraction) / static_cast<double>(quantity->fraction_scale);
    if (percent > 0 && percent <= 100) return {{.container_share = percent / 100}};
  }
  return {.error = "a share of the container's limit must be above 0% and at most 100%; write it like 80%"};
}

}  // namespace

std::string_view trim_setting(std::string_view text) {
  text = trim_spaces(text);
  while (text.size() >= 2 && text.front() == text.back() && (text.front() == '"' || text.front() == '\'')) {
    text = trim_spaces(text.substr(1, text.size() - 2));
  }
  return text;
}

Parsed<int64_t> parse_size(std::string_view text) {
  const auto quantity = to_quantity(trim_setting(text));
  if (!quantity) return {.error = "not a size; write it like 700MiB or 1.5GiB"};
  if (quantity->unit.starts_with(',')) return {.error = "a comma is ambiguous; write it like 1.5GiB or 1500MiB"};
  const auto* unit = std::ranges::find_if(kUnits, [&](const Unit& u) { return is_word(quantity->unit, u.name); });
  if (unit == std::end(kUnits)) {
    return {.error = "the unit must be B, KiB, MiB, GiB or TiB, or the decimal KB, MB, GB or TB; write it like 700MiB"};
  }
  if (unit->bytes == 1 && quantity->fraction != 0) return {.error = "a fraction needs a unit; write it like 1.5GiB"};
  const Wide bytes = quantity->times(unit->bytes);
  if (bytes > kNoLimit) return {.error = "too large: the most is 8388607TiB; write it like 700MiB"};
  return {static_cast<int64_t>(bytes)};
}

Parsed<int> parse_gc_percent(std::string_view text) {
  text = trim_setting(text);
  if (is_word(text, "off")) return {kGcOff};
  if (text.ends_with('%')) text = trim_spaces(text.substr(0, text.size() - 1));
  if (const auto percent = to_integer<int>(text)) return {std::max(*percent, kGcOff)};
  return {.error = "not a whole percentage up to 2147483647; write it like 100, or off"};
}

Parsed<MemoryLimit> parse_memory_limit(std::string_view text) {
  text = trim_setting(text);
  if (is_word(text, "off")) return {};
  if (text.ends_with('%')) return parse_share(text);
  if (!to_quantity(text)) return {.error = "not a limit; write it like 700MiB, 80% or off"};
  const Parsed<int64_t> size = parse_size(text);
  return {{.bytes = size.value}, size.error};
}

Parsed<int> parse_max_procs(std::string_view text) {
  text = trim_setting(text);
  if (is_word(text, "auto")) return {0};
  if (const auto procs = to_integer<int>(text); procs && *procs >= 0) return {*procs};
  return {.error = "not a whole number of processors; write it like 4, or auto"};
}

Parsed<size_t> parse_stack_size(std::string_view text) {
  const Parsed<int64_t> size = parse_size(text);
  const auto bytes = static_cast<size_t>(size.value);
  if (size && bytes >= kMinStackSize && bytes <= kMaxStackSize) return {bytes};
  return {.error = "not a size from 16KiB to 1GiB; write it like 256KiB or 1MiB"};
}

Parsed<Traceback> parse_traceback(std::string_view text) {
  text = trim_setting(text);
  const int level = to_integer<int>(text).value_or(-1);
  if (is_word(text, "none") || level == 0) return {Traceback::none};
  if (is_word(text, "single")) return {Traceback::single};
  if (is_word(text, "all") || level == 1) return {Traceback::all};
  if (is_word(text, "system") || level >= 2) return {Traceback::system};
  if (is_word(text, "crash")) return {Traceback::crash};
  return {.error = "not a level; write none, single, all, system or crash"};
}

ParsedDebug parse_debug(std::string_view text) {
  ParsedDebug result;
  for (text = trim_setting(text); !text.empty();) {
    const std::string_view item = trim_setting(take_field(text, ','));
    std::string_view value = item;
    const std::string_view name = trim_spaces(take_field(value, '='));
    for (const DebugKey& key : kDebugKeys) {
      if (!is_word(name, key.name)) continue;
      if (const auto number = to_integer<int>(trim_setting(value))) {
        // Go takes a negative value for off, and zero spares every reader that case.
        result.value.*key.field = std::max(*number, 0);
      } else {
        result.skipped = item;
      }
    }
  }
  return result;
}

}  // namespace tern::base
