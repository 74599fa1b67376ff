// The text that the agent and the command read: addresses, durations, names, and files of /proc and of the cgroup.
#include <iconv.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "fuzz/registry.h"
#include "helpers/directory.h"
#include "tern/base/fields.h"
#include "tern/base/process.h"
#include "tern/client/target.h"
#include "tern/support/cgroup_charge.h"
#include "tern/support/error.h"
#include "tern/support/frames.h"
#include "tern/support/secrets.h"
#include "tern/support/text.h"

namespace tern::fuzz {
namespace {

// It only parses: no socket is opened.
void check_address(std::string_view input) {
  std::optional<support::Address> address;
  try {
    address = support::Address::parse(input);
  } catch (const support::Error&) {
    return;  // A clear error is a right answer.
  }
  const client::Target target(input);
  require(!target.is_pid() && target.is_tcp() != address->is_unix(), "every address is a target of its kind");
  require(address->text().find('\0') == std::string::npos, "the C library will see all of an address");
  require(support::Address::parse(address->text()).text() == address->text() || address->path.starts_with("///"),
          "an address reads back as printed");
  const std::string& host = address->host;
  require(!address->is_loopback() || host == "localhost" || host.starts_with("127.") || host.ends_with('1'),
          "only loopback passes for it");
}

Seeds address_seeds() {
  return {" UNIX:/run/a.sock\n", "unix:///a", "/a", "db-1.example:7071", "[::1]:0", "127.0.0.1:80", ":65535"};
}

void check_duration(std::string_view input) {
  const std::optional<int64_t> duration = support::parse_duration(input);
  require(duration.value_or(1) > 0, "a duration is above zero");
  require(!duration || support::parse_duration(support::format_duration(*duration)) == duration,
          "a duration reads back as printed");
}

Seeds duration_seeds() { return {"90s", "1h30m", " 250MS", "0.5", "1.5us", "7ns", "2562047h47m16.854775806s", "inf"}; }

bool is_utf8(std::string text) {
  static const auto converter = iconv_open("UTF-16", "UTF-8");
  std::string wide(2 * text.size() + 2, '\0');
  char* in = text.data();
  char* out = wide.data();
  size_t in_left = text.size();
  size_t out_left = wide.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  return in_left == 0;
}

void check_text(std::string_view input) {
  const std::string text(input);
  const std::string valid = support::valid_utf8(text);
  require(is_utf8(valid) && (valid == text) == is_utf8(text), "text is changed only to make it UTF-8");
  const std::string shown = support::printable(text);
  require(is_utf8(shown) && support::printable(shown) == shown, "printable text stays as it is");
  require(std::ranges::none_of(shown, [](unsigned char c) { return c < ' ' || c == 0x7f; }) &&
              shown.find("\xc2\x9b") == std::string::npos,
          "no control character reaches the terminal");
  const std::string_view token = support::bearer_token(input);
  require(support::token_matches(token, "secret") == (token == "secret"), "only the token matches");
}

Seeds text_seeds() {
  return {"Bearer secret", "bearer  secret ", "caf\xc3\xa9 \xf0\x9f\x90\xa6", "\x1b[2J\xc2\x9b\x7f",
          "\xed\xa0\x80\xc0\x80"};
}

void check_symbol(std::string_view input) {
  // Demangling is the C++ library's work, and a made-up name can have it run for ever.
  if (input.starts_with("_Z")) return;
  const std::string symbol(input);
  require(support::function_name(symbol).size() <= symbol.size(), "a short name is no longer than the full one");
  support::owner_of(input, input);
}

Seeds symbol_seeds() {
  return {"main", "tern::sched::Closure<serve(int)::{lambda(auto:1 const&)#3}>::run(void*) [clone .cold]",
          "bool (anonymous namespace)::operator<<<std::vector<int> >(A const&, void (*)(int)) const &",
          "operator new[](unsigned long)", "A::operator()(int)::$_0::operator->() const"};
}

// The input is the files below, with '|' between them.
void check_container(std::string_view input) {
  static const test::TemporaryDirectory cgroup;
  for (const char* file :
       {"memory.current", "memory.usage_in_bytes", "memory.stat", "memory.events", "memory.oom_control"}) {
    std::filesystem::remove(cgroup / file);  // Truncating would have some file systems write it out.
    std::ofstream(cgroup / file) << base::take_field(input, '|');
  }
  const auto found = support::read_cgroup_charge(cgroup.path());
  require(!found || std::max(found->cache, found->kernel) <= found->total, "no part is larger than the charge");
}

Seeds container_seeds() {
  return {"1000\n||anon 600\nfile 300\nshmem 50\n|oom 4\noom_kill 3\n",
          "|1000\n|total_cache 300\ntotal_rss 18446744073709551615\ntotal_shmem 50\n||oom_kill 3\n"};
}

// The kernel writes the files of /proc, but the process chooses its name there.
void check_process_name(std::string_view input) {
  std::array<char, 16> before{};
  prctl(PR_GET_NAME, before.data());
  prctl(PR_SET_NAME, std::string(input).c_str());
  const auto process = client::LocalProcess::find(getpid());
  const int threads = base::os_thread_count();
  const bool asleep = base::is_thread_asleep(gettid());
  prctl(PR_SET_NAME, before.data());
  require(process && process->user == geteuid() && process->own_pid == getpid(), "status is read rightly");
  require(threads == base::os_thread_count() && threads > 0 && !asleep, "stat is read rightly");
}

Seeds process_name_seeds() { return {"cache", "a) S 1 2 (b", "x\nState:\tZ", "\nUid: 7 7", ""}; }

const bool added = add({{"agent_address", check_address, address_seeds},
                        {"duration", check_duration, duration_seeds},
                        {"text", check_text, text_seeds},
                        {"symbol", check_symbol, symbol_seeds},
                        {"container", check_container, container_seeds, 1000},
                        {"process_name", check_process_name, process_name_seeds, 1000}});

}  // namespace
}  // namespace tern::fuzz
