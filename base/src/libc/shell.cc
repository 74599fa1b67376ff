// system and popen, as POSIX describes them. glibc's own call its posix_spawn directly, past the one in children.cc.
// These serve every thread, since two versions would each keep half of the state below.
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <string_view>
#include <utility>

#include "libc/children.h"
#include "libc/replaces_libc.h"
#include "tern/base/keep_errno.h"
#include "tern/base/lock.h"
#include "tern/base/no_preempt.h"
#include "tern/base/sanitizer.h"

namespace tern::base {
namespace {

// What a shell that could not be started is said to have ended with.
constexpr int kNoShell = W_EXITCODE(127, 0);
constexpr int kTerminalSignals[] = {SIGINT, SIGQUIT};

struct Pipe {
  FILE* stream = nullptr;
  int fd = -1;
  pid_t child = 0;
  Pipe* next = nullptr;
};

// No handshake takes this lock, so a holder need not be in a RuntimeScope.
constinit Lock lock;
Pipe* pipes TERN_GUARDED_BY(lock) = nullptr;
int running_commands TERN_GUARDED_BY(lock) = 0;
struct sigaction host_actions[std::size(kTerminalSignals)] TERN_GUARDED_BY(lock);

class TERN_GUARD_TYPE Hold {
 public:
  Hold() TERN_ACQUIRES(lock) { lock.lock(); }
  ~Hold() TERN_RELEASES() { lock.unlock(); }

 private:
  NoPreemptScope no_preempt_;
  RacesIgnored ignored_;
};

// Half of a popen or a pclose would leave a freed pipe in the list, or a zombie.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  ~Uncancellable() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

// Returns 0 or an errno value.
int start_shell(pid_t& child, const char* command, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes) {
  const char* const arguments[] = {"sh", "-c", "--", command, nullptr};
  return posix_spawn(&child, "/bin/sh", actions, attributes, const_cast<char* const*>(arguments), environ);
}

int wait_for(pid_t child) {
  int status = 0;
  return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child ? status : -1;
}

// A call of system. Meanwhile the process ignores the terminal's signals, and the thread blocks SIGCHLD.
class Command {
 public:
  Command() {
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &child_ended, &mask_);
    struct sigaction ignore{};
    ignore.sa_handler = SIG_IGN;
    sigemptyset(&heeded_);
    const Hold hold;
    for (size_t i = 0; i < std::size(kTerminalSignals); ++i) {
      if (running_commands == 0) sigaction(kTerminalSignals[i], &ignore, &host_actions[i]);
      if (host_actions[i].sa_handler != SIG_IGN) sigaddset(&heeded_, kTerminalSignals[i]);
    }
    ++running_commands;
  }

  ~Command() {
    const KeepErrno keep;
    // The thread was cancelled as it waited.
    if (child_ != 0 && kill(child_, SIGKILL) == 0) wait_for(child_);
    {
      const Hold hold;
      --running_commands;
      for (size_t i = 0; running_commands == 0 && i < std::size(kTerminalSignals); ++i) {
        sigaction(kTerminalSignals[i], &host_actions[i], nullptr);
      }
    }
    pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
  }

  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  int run(const char* command) {
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &mask_);
    posix_spawnattr_setsigdefault(&attributes, &heeded_);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    if (const int error = start_shell(child_, command, nullptr, &attributes)) {
      errno = error;
      return kNoShell;
    }
    const int status = wait_for(child_);
    child_ = 0;
    return status;
  }

 private:
  sigset_t mask_{};
  sigset_t heeded_;  // Of the terminal's signals, those that the host does not ignore.
  pid_t child_ = 0;
};

// Starts the command with `end` as its descriptor `target`, and lists the pipe. Returns 0 or an errno value.
int start_piped(const char* command, int end, int target, bool close_on_exec, Pipe& pipe) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const Hold hold;
  // Also where the two are equal: that clears close-on-exec.
  int error = posix_spawn_file_actions_adddup2(&actions, end, target);
  // If the child kept another command's pipe open, that command would never see its input end.
  for (const Pipe* other = pipes; other != nullptr && error == 0; other = other->next) {
    if (other->fd != target) error = posix_spawn_file_actions_addclose(&actions, other->fd);
  }
  if (error == 0) error = start_shell(pipe.child, command, &actions, nullptr);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return error;
  if (!close_on_exec) fcntl(pipe.fd, F_SETFD, 0);
  pipe.next = std::exchange(pipes, &pipe);
  return 0;
}

FILE* open_pipe(const char* command, std::string_view mode) {
  const auto has = [&](char letter) { return mode.find(letter) != std::string_view::npos; };
  const bool reads = has('r');
  if (reads == has('w') || mode.find_first_not_of("rwe") != std::string_view::npos) {
    errno = EINVAL;
    return nullptr;
  }
  const Uncancellable whole;
  std::unique_ptr<Pipe> pipe(new (std::nothrow) Pipe);
  int ends[2];
  if (!pipe || pipe2(ends, O_CLOEXEC) != 0) return nullptr;
  const int childs_end = ends[reads ? 1 : 0];
  pipe->fd = ends[reads ? 0 : 1];
  FILE* const stream = pipe->stream = fdopen(pipe->fd, reads ? "r" : "w");
  const int error = stream != nullptr
                        ? start_piped(command, childs_end, reads ? STDOUT_FILENO : STDIN_FILENO, has('e'), *pipe)
                        : errno;
  close(childs_end);
  if (error == 0) return pipe.release()->stream;
  stream != nullptr ? fclose(stream) : close(pipe->fd);
  errno = error;
  return nullptr;
}

// Returns the stream's child, or zero if it is not listed.
pid_t unlist(const FILE* stream) {
  const Hold hold;
  for (Pipe** link = &pipes; *link != nullptr; link = &(*link)->next) {
    if ((*link)->stream != stream) continue;
    const std::unique_ptr<Pipe> pipe(std::exchange(*link, (*link)->next));
    fcntl(pipe->fd, F_SETFD, FD_CLOEXEC);  // A child that starts before it is closed no longer finds it in the list.
    return pipe->child;
  }
  return 0;
}

[[gnu::constructor(101)]] void start() { pthread_atfork(nullptr, nullptr, unlock_shell_in_child); }

}  // namespace

// Each change to the list is one store, so a child finds it whole even if another thread held the lock.
void unlock_shell_in_child() { new (&lock) Lock; }

}  // namespace tern::base

TERN_REPLACES_LIBC int system(const char* command) {
  if (command == nullptr) return tern::base::Command().run("exit 0") == 0 ? 1 : 0;
  return tern::base::Command().run(command);
}

TERN_REPLACES_LIBC FILE* popen(const char* command, const char* mode) { return tern::base::open_pipe(command, mode); }

TERN_REPLACES_LIBC int pclose(FILE* stream) {
  const tern::base::Uncancellable whole;
  const pid_t child = tern::base::unlist(stream);
  // For a stream of glibc's popen, fclose is pclose.
  const int closed = fclose(stream);
  if (child == 0) return closed;
  const int status = tern::base::wait_for(child);
  return status != 0 ? status : closed;
}
