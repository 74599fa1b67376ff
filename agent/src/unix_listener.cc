#include "unix_listener.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <thread>

#include "tern/base/fields.h"
#include "tern/support/error.h"

namespace tern::agent {
namespace {

namespace fs = std::filesystem;
using support::Error;
using support::Fd;

constexpr const char* kMend = "choose another path with TERN_AGENT=unix:PATH";

Fd unix_socket() { return Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

// `call` is bind or connect.
bool call_with_path(int (*call)(int, const sockaddr*, socklen_t), const Fd& fd, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

void remove_if_dead_socket(const std::string& path) {
  struct stat file{};
  if (lstat(path.c_str(), &file) != 0 || !S_ISSOCK(file.st_mode)) return;
  const Fd probe = unix_socket();
  if (!call_with_path(connect, probe, path) && errno == ECONNREFUSED) unlink(path.c_str());
}

// A socket between bind and listen looks dead, so agents that start together take turns. The wait is bounded, because
// anyone can hold the lock of a shared directory.
Fd lock_directory(const fs::path& directory) {
  Fd fd(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (int tries = 0; tries < 500 && flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return fd;
}

}  // namespace

UnixListener::UnixListener(const std::string& path) : path_(fs::absolute(path)), fd_(unix_socket()) {
  const Fd lock = lock_directory(fs::path(path_).parent_path());
  remove_if_dead_socket(path);
  // Linux gives the file the socket's mode, so there is no moment at which others can connect.
  if (!fd_ || fchmod(fd_.get(), S_IRUSR | S_IWUSR) != 0 || !call_with_path(bind, fd_, path) ||
      listen(fd_.get(), SOMAXCONN) != 0 || lstat(path.c_str(), &file_) != 0) {
    throw Error::from_errno(errno, "cannot listen on unix:" + path, kMend);
  }
}

UnixListener::~UnixListener() {
  struct stat now{};
  const bool still_ours = lstat(path_.c_str(), &now) == 0 && now.st_dev == file_.st_dev && now.st_ino == file_.st_ino;
  if (still_ours) unlink(path_.c_str());
}

void prepare_socket_directory(const std::string& directory) {
  struct stat status{};
  if ((mkdir(directory.c_str(), S_IRWXU) != 0 && errno != EEXIST) || lstat(directory.c_str(), &status) != 0) {
    throw Error::from_errno(errno, "cannot make " + directory, kMend);
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw Error(directory + " is not a directory of this user alone; remove it, or " + kMend,
                std::errc::permission_denied);
  }
  const Fd lock = lock_directory(directory);
  for (const fs::directory_entry& entry : fs::directory_iterator(directory)) {
    const auto pid = base::to_integer<pid_t>(entry.path().stem().native());
    if (!pid || *pid <= 0 || kill(*pid, 0) == 0 || errno != ESRCH) continue;
    remove_if_dead_socket(entry.path());
    if (entry.path().extension() == ".address") unlink(entry.path().c_str());
  }
}

AddressLink::AddressLink(support::Address address) {
  if (address.path == support::default_socket_path(geteuid(), getpid())) return;
  try {
    prepare_socket_directory(support::default_socket_directory(geteuid()));
  } catch (const std::exception&) {
    return;  // A read-only /tmp is a common reason for choosing another address.
  }
  if (address.is_unix()) address.path = fs::absolute(address.path);
  path_ = support::address_link_path(geteuid(), getpid());
  unlink(path_.c_str());
  if (symlink(address.text().c_str(), path_.c_str()) != 0) path_.clear();
}

AddressLink::~AddressLink() {
  if (!path_.empty()) unlink(path_.c_str());
}

}  // namespace tern::agent
