// The runtime's parsers: settings, GODEBUG, the cgroup's files and network addresses.
#include <dlfcn.h>
#include <netdb.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "fuzz/registry.h"
#include "helpers/directory.h"
#include "net/socket_address.h"
#include "tern/base/cgroup.h"
#include "tern/base/fields.h"
#include "tern/base/settings_syntax.h"

// In front of the C library's, so that made-up names never reach a name server.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getaddrinfo(const char* host, const char* port, const addrinfo* hints, addrinfo** list) {
  static const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  addrinfo numeric = hints != nullptr ? *hints : addrinfo{};
  numeric.ai_flags |= AI_NUMERICHOST | AI_NUMERICSERV;
  return real(host, port, &numeric, list);
}

namespace tern::fuzz {
namespace {

std::string shouted(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return result;
}

// The same size by another way: floating point, and the unit's letters.
long double approximate_size(const std::string& text) {
  const size_t end = std::min(text.find_first_not_of("+-.0123456789"), text.size());
  const std::string unit = shouted(base::trim_spaces(std::string_view(text).substr(end)));
  const size_t power = unit.empty() ? 0 : std::string_view("BKMGT").find(unit[0]);
  return std::strtold(text.substr(0, end).c_str(), nullptr) *
         std::pow(unit.find('I') != std::string::npos ? 1024.0L : 1000.0L, power);
}

void check_settings(std::string_view input) {
  const auto check = [&](auto parse, auto value_of) {
    const auto plain = parse(input);
    const auto dressed = parse(" \"" + shouted(input) + "\"\r\n");
    require(plain.error == dressed.error && value_of(plain.value) == value_of(dressed.value),
            "case, spaces and quotes do not matter");
    return plain;
  };
  const auto survives_printing = [](auto parse, auto parsed) {
    require(!parsed || parse(std::to_string(parsed.value)).value == parsed.value, "a value reads back as printed");
  };
  const auto size = check(base::parse_size, std::identity());
  survives_printing(base::parse_size, size);
  survives_printing(base::parse_gc_percent, check(base::parse_gc_percent, std::identity()));
  survives_printing(base::parse_max_procs, check(base::parse_max_procs, std::identity()));
  survives_printing(base::parse_stack_size, check(base::parse_stack_size, std::identity()));
  check(base::parse_traceback, std::identity());
  const auto limit =
      check(base::parse_memory_limit, [](auto value) { return std::pair(value.bytes, value.container_share); });

  require(!size || std::abs(approximate_size(std::string(base::trim_setting(input))) - size.value) <= 2,
          "a size is its number times its unit");
  require(!size || (limit && limit.value.bytes == size.value), "every size is a limit");
  for (const int64_t container : {int64_t{1} << 30, base::kNoLimit - 1}) {
    const int64_t bytes = limit.value.resolve(container);
    require(bytes >= 0 && (limit.value.container_share == 0 || bytes <= container), "a share is within the container");
  }
}

Seeds settings_seeds() {
  Seeds seeds{"off", "auto", "-1", "80%", "12.5 %", "crash", "single", "'none'", "9223372036854775807", "8388607TiB"};
  for (const char* unit : {"", "B", "KiB", " Mi", "MB", "GiB", "gb", "Ti", "TB", "G"}) {
    for (const char* number : {"700", "1.5", "+.001"}) seeds.push_back(std::string(number) + unit);
  }
  return seeds;
}

void check_godebug(std::string_view input) {
  const base::ParsedDebug parsed = base::parse_debug(input);
  require(input.find(parsed.skipped) != std::string_view::npos, "what was skipped is a part of the input");
  require(parsed.value.memprofilerate >= 0 && parsed.value.schedtrace >= 0, "no value is negative");

  base::DebugSettings expected = parsed.value;
  expected.gctrace = 7;
  const std::string longer = "gctrace=3,gos_own=1," + std::string(base::trim_setting(input)) + ",gctrace=7";
  const base::DebugSettings found = base::parse_debug(longer).value;
  require(std::memcmp(&found, &expected, sizeof found) == 0, "the last item wins, and leaves the others alone");
}

Seeds godebug_seeds() {
  return {"gctrace=1,schedtrace=1000", "\"gccheckmark = 1, CLOBBERFREE='1'\"", "http2debug=2,memprofilerate=-1,gctrace",
          "madvdontneed=0,disablethp=1,gcgenerations=0,asyncpreemptoff=1,containermaxprocs=0,updatemaxprocs=x"};
}

// The input is the files below, with '|' between them.
void check_cgroup(std::string_view input) {
  static const test::TemporaryDirectory root;
  std::filesystem::create_directories(root / "proc/self");
  std::filesystem::create_directories(root / "c g/pod");
  const std::string_view whole = input;
  for (const char* file : {"proc/self/cgroup", "proc/self/mountinfo", "c g/pod/memory.max", "c g/memory.max",
                           "c g/pod/cpu.max", "c g/pod/memory.limit_in_bytes", "c g/pod/memory.stat",
                           "c g/pod/cpu.cfs_quota_us", "c g/pod/cpu.cfs_period_us"}) {
    std::filesystem::remove(root / file);  // Truncating would have some file systems write it out.
    std::ofstream(root / file) << base::take_field(input, '|');
  }
  const base::Cgroup memory("memory", root.path());
  const int64_t limit = memory.memory_limit();
  require(limit == base::kNoLimit || whole.find(std::to_string(limit)) != std::string_view::npos,
          "a memory limit is one that a file states");
  require(limit >= 0 && base::Cgroup("cpu", root.path()).cpu_quota().value_or(1) > 0, "limits are not negative");
}

Seeds cgroup_seeds() {
  return {"0::/pod\n|31 24 0:27 / /c\\040g rw shared:9 - cgroup2 cgroup2 rw\n|max\n|536870912\n|150000 100000\n",
          "4:memory:/k/pod\n3:cpu,cpuacct:/k/pod\n0::/\n|1 2 0:3 /k /c\\040g rw - cgroup none rw,memory,cpu\n||||"
          "9223372036854771712\n|rss 1\nhierarchical_memory_limit 268435456\n|50000\n|100000\n"};
}

// It only resolves: no socket is opened.
void check_net_address(std::string_view input) {
  for (const sched::Purpose purpose : {sched::Purpose::listen, sched::Purpose::dial}) {
    const auto addresses = sched::resolve(input, sched::Transport::stream, purpose, {});
    require(addresses ? !addresses->empty() : !addresses.error().message().empty(), "an address, or a reason");
    if (!addresses) continue;
    const sched::Address& first = addresses->front();
    const auto again = sched::resolve(first.text(), sched::Transport::stream, purpose, {});
    // A path may begin with slashes that the syntax would drop.
    require(again && (again->front().text() == first.text() || first.text().starts_with("unix:///")),
            "an address reads back as printed");
  }
}

Seeds net_address_seeds() {
  return {"127.0.0.1:80",     ":0",
          " [::1]:65535\n",   "[::ffff:127.0.0.1]:1",
          "[fe80::1%1]:7",    "localhost:http",
          "unix:/run/a.sock", "unix:///run/a.sock",
          "unix:@abstract"};
}

const bool added = add({{"settings", check_settings, settings_seeds},
                        {"godebug", check_godebug, godebug_seeds},
                        {"cgroup", check_cgroup, cgroup_seeds, 1000},
                        {"net_address", check_net_address, net_address_seeds, 3000}});

}  // namespace
}  // namespace tern::fuzz
