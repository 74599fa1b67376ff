#include "target.h"

#include <unistd.h>

#include <fstream>
#include <sstream>

#include "tern/agent/error.h"
#include "tern/agent/text.h"

namespace tern::dashboards {

Target::Target(std::string_view text) : name_(agent::trim(text)) {
  if (name_.find(':') != std::string::npos || name_.starts_with('/')) {
    address_ = agent::Address::parse(name_);
    if (is_tcp() && address_.host.empty()) address_.host = "localhost";
    return;
  }
  pid_ = agent::parse_integer<pid_t>(name_).value_or(0);
  if (pid_ <= 0) throw agent::Error('"' + name_ + "\" is not a target: give a pid, unix:PATH or HOST:PORT");
}

std::optional<agent::Address> Target::locate() const {
  if (!is_pid()) return address_;

  const std::string process = "/proc/" + std::to_string(pid_);
  std::ifstream status(process + "/status");
  char state = 'Z';
  uid_t user = 0;
  pid_t own_pid = pid_;
  for (std::string line; std::getline(status, line);) {
    std::istringstream fields(line);
    std::string key;
    fields >> key;
    if (key == "State:") fields >> state;
    if (key == "Uid:") fields >> user >> user;                             // Real, then effective.
    for (pid_t pid = 0; key == "NSpid:" && fields >> pid;) own_pid = pid;  // The innermost namespace comes last.
  }
  if (state == 'Z') return std::nullopt;

  // Through the process's own root, which differs from ours in a container or under systemd's PrivateTmp.
  const std::string root = process + "/root";
  const std::string prefix = access(root.c_str(), X_OK) == 0 ? root : "";
  return agent::Address::parse(prefix + agent::default_socket_path(user, own_pid));
}

}  // namespace tern::dashboards
