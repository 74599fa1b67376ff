#include "tern/support/doorman.h"

#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>

#include "tern/support/machine.h"
#include "tern/support/socket.h"

namespace tern::support {
namespace {

// gRPC escapes the brackets, and may name an IPv4 peer of an IPv6 socket in either way.
std::string one_spelling(std::string_view peer) {
  return absl::StrReplaceAll(std::string(peer), {{"[", ""}, {"]", ""}, {"%5B", ""}, {"%5D", ""}, {"::ffff:", ""}});
}

}  // namespace

size_t Doorman::most_strangers() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<rlim_t>(limit.rlim_cur / 16, 4, 256);
}

std::string Doorman::peer_of(int connection) {
  const auto address = peer_address(connection);
  return address ? address->text() : "";
}

bool Doorman::Stranger::is_at(int descriptor) const {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && status.st_dev == device && status.st_ino == inode;
}

// Its owner sees the end of the stream, and closes it. That may happen at any moment, and the number may then be one
// of the host's own sockets, so this works on a copy that it has checked.
void Doorman::Stranger::hang_up() const {
  const Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (is_at(copy.get())) shutdown(copy.get(), SHUT_RDWR);
}

bool Doorman::is_full() {
  const size_t most = most_strangers();
  if (strangers_.size() >= most) std::erase_if(strangers_, [](const Stranger& each) { return !each.is_at(each.fd); });
  return strangers_.size() >= most;
}

bool Doorman::has_room() {
  const std::lock_guard lock(mutex_);
  return !is_full() || now() - strangers_.front().admitted >= kGrace;
}

void Doorman::admit(int connection) {
  struct stat status{};
  if (fstat(connection, &status) != 0) return;
  const std::lock_guard lock(mutex_);
  if (is_full()) {
    strangers_.front().hang_up();
    strangers_.pop_front();
  }
  strangers_.push_back({connection, status.st_dev, status.st_ino, one_spelling(peer_of(connection)), now()});
}

void Doorman::trust(std::string_view peer) {
  const std::string wanted = one_spelling(peer);
  const std::lock_guard lock(mutex_);
  std::erase_if(strangers_, [&](const Stranger& each) { return each.peer == wanted; });
}

}  // namespace tern::support
