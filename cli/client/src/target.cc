#include "tern/client/target.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tern/base/fields.h"
#include "tern/support/error.h"
#include "tern/support/machine.h"
#include "tern/support/secrets.h"
#include "tern/support/text.h"

namespace tern::client {
namespace {

namespace fs = std::filesystem;

std::string directory_of(pid_t pid) { return "/proc/" + std::to_string(pid); }

// The way to a process's files, whose root differs from ours in a container or under systemd's PrivateTmp.
std::string as_seen_from_here(pid_t pid, const std::string& path) {
  const std::string through_root = directory_of(pid) + "/root" + path;
  std::error_code ignored;
  const fs::path directory = fs::path(through_root).parent_path();
  const bool differs =
      fs::exists(directory, ignored) && !fs::equivalent(directory, fs::path(path).parent_path(), ignored);
  return differs ? through_root : path;
}

}  // namespace

std::optional<LocalProcess> LocalProcess::find(pid_t pid) {
  LocalProcess process{.pid = pid};
  std::ifstream status(directory_of(pid) + "/status");
  char state = 'Z';
  for (std::string line; std::getline(status, line);) {
    std::istringstream fields(line);
    std::string key;
    fields >> key;
    if (key == "Name:") std::getline(fields >> std::ws, process.name);
    if (key == "State:") fields >> state;
    if (key == "Uid:") fields >> process.user >> process.user;  // Real, then effective.
    if (key == "VmRSS:" && fields >> process.resident_bytes) process.resident_bytes <<= 10;
    for (pid_t inner = 0; key == "NSpid:" && fields >> inner;) process.own_pid = inner;
  }
  return state != 'Z' ? std::optional(process) : std::nullopt;
}

std::vector<LocalProcess> LocalProcess::all() {
  std::vector<LocalProcess> processes;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const auto pid = base::to_integer<pid_t>(entry.path().filename().native());
    if (const auto process = pid ? find(*pid) : std::nullopt) processes.push_back(*process);
  }
  std::ranges::sort(processes, {}, &LocalProcess::pid);
  return processes;
}

std::vector<LocalProcess> LocalProcess::services_named(std::string_view name) {
  std::vector<LocalProcess> processes = all();
  std::erase_if(processes,
                [&](const LocalProcess& process) { return !process.is_named(name) || !process.has_agent(); });
  return processes;
}

std::string LocalProcess::start_time() const {
  constexpr int kFieldsBeforeIt = 19;  // After the name.
  std::string line;
  std::getline(std::ifstream(directory_of(pid) + "/stat"), line, '\0');
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string started;
  for (int field = 0; field <= kFieldsBeforeIt; ++field) fields >> started;
  return started;
}

base::Nanos LocalProcess::start_unix_ns() const {
  timespec since_boot{};
  clock_gettime(CLOCK_BOOTTIME, &since_boot);
  const base::Nanos boot = support::unix_time() - since_boot.tv_sec * base::kSecond - since_boot.tv_nsec;
  return boot + base::to_integer<int64_t>(start_time()).value_or(0) * (base::kSecond / sysconf(_SC_CLK_TCK));
}

std::string LocalProcess::command_digest() const {
  std::ifstream words(directory_of(pid) + "/cmdline");
  std::string command;
  if (!std::getline(words, command, '\0')) return "";
  // A new release often runs from a new directory.
  command = std::to_string(user) + ' ' + fs::path(command).filename().string();
  for (std::string word; std::getline(words, word, '\0');) command += '\0' + word;
  return support::digest(command);
}

bool LocalProcess::is_named(std::string_view wanted) const {
  constexpr size_t kKeptByTheKernel = 15;
  return name == wanted.substr(0, kKeptByTheKernel);
}

bool LocalProcess::has_agent() const {
  std::error_code error;
  for (fs::directory_iterator task(directory_of(pid) + "/task", error), end; !error && task != end;
       task.increment(error)) {
    std::string thread_name;
    if (std::ifstream(task->path() / "comm") >> thread_name && thread_name == support::kAgentThreadName) return true;
  }
  return false;
}

support::Address LocalProcess::default_socket() const {
  return support::Address::parse(as_seen_from_here(pid, support::default_socket_path(user, own_pid)));
}

support::Address LocalProcess::agent_address() const {
  std::error_code error;
  const std::string link = fs::read_symlink(as_seen_from_here(pid, support::address_link_path(user, own_pid)), error);
  // A link beside a default socket was left by an earlier process with this pid.
  if (link.empty() || fs::exists(default_socket().path, error)) return default_socket();
  try {
    const auto address = support::Address::parse(link);
    return address.is_unix() ? support::Address::parse(as_seen_from_here(pid, address.path)) : address;
  } catch (const support::Error&) {
    return default_socket();
  }
}

Target::Target(std::string_view text) : name_(support::trim(text)) {
  if (name_.find(':') != std::string::npos || name_.starts_with('/')) {
    address_ = support::Address::parse(name_);
    if (is_tcp() && address_.host.empty()) address_.host = "localhost";
    return;
  }
  pid_ = base::to_integer<pid_t>(name_).value_or(0);
  if (pid_ > 0) return;
  const std::vector<LocalProcess> services = LocalProcess::services_named(name_);
  if (services.empty()) {
    throw support::Error('"' + name_ +
                         "\" is not a target: give a pid, a name that `tern ps` shows, unix:PATH or HOST:PORT");
  }
  if (services.size() > 1) {
    throw support::Error(std::to_string(services.size()) + " services are named " + name_ +
                         "; give one's pid, which `tern ps` shows");
  }
  pid_ = services[0].pid;
  name_ = std::to_string(pid_);
}

// A pid never leads to TCP, or a process could name where our token is sent.
std::optional<support::Address> Target::locate() const {
  if (!is_pid()) return address_;
  const auto process = LocalProcess::find(pid_);
  if (!process) return std::nullopt;
  const support::Address address = process->agent_address();
  return address.is_unix() ? address : process->default_socket();
}

}  // namespace tern::client
