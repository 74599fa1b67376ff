#include "libc/children.h"

#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>

#include "libc/replaces_libc.h"

// A program that is linked with -static has no next definition to look up, but it can reach the function behind both of
// glibc's. The reference to glibc's popen has the linker take that from libc.a.
extern "C" {
[[gnu::weak]] int __spawni(pid_t* child, const char* program, const posix_spawn_file_actions_t* actions,
                           const posix_spawnattr_t* attributes, char* const* arguments, char* const* environment,
                           int searches_path);
FILE* _IO_popen(const char* command, const char* mode);  // NOLINT(readability-identifier-naming)
}

namespace tern::base {
namespace {

[[gnu::used]] constexpr auto kLibcsPopen = _IO_popen;
// Has the linker take shell.cc from the archive, even if only shared libraries call system or popen.
[[gnu::used]] constexpr auto kShell = unlock_shell_in_child;

// A fault that is blocked kills the process unreported, and without SIGPROF no CPU profiler would see these threads.
constexpr int kLeftOpen[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPROF};

// It still counts if a goroutine has opened a signal of its own. Nothing sends SIGSTKFLT, so a host that blocks that
// has filled the set.
bool is_runtime_mask(const sigset_t& mask) {
  const auto blocks = [&](int signal) { return sigismember(&mask, signal) == 1; };
  return blocks(SIGSTKFLT) && std::ranges::none_of(kLeftOpen, blocks);
}

sigset_t own_mask() {
  sigset_t mask{};
  pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  return mask;
}

sigset_t empty_mask() {
  sigset_t mask;
  sigemptyset(&mask);
  return mask;
}

// Returns the mask as it was.
sigset_t drop_runtime_mask() {
  const sigset_t before = own_mask();
  const sigset_t none = empty_mask();
  if (is_runtime_mask(before)) pthread_sigmask(SIG_SETMASK, &none, nullptr);
  return before;
}

// Here the mask can be opened: the caller is a child already, or the host is about to be replaced.
template <typename Exec>
int exec_with_open_mask(Exec exec) {
  const sigset_t before = drop_runtime_mask();
  exec();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return -1;
}

// Gathers the arguments of execl and its like, up to the null, and leaves `rest` behind that. No malloc: the caller
// may be the child of vfork.
template <typename Exec>
int exec_list(const char* first, va_list& rest, Exec exec) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 1;
  for (const char* argument = first; argument != nullptr; argument = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** const arguments = static_cast<char**>(__builtin_alloca(count * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (size_t i = 1; i < count; ++i) arguments[i] = va_arg(rest, char*);
  return exec(arguments);
}

// dlsym takes the loader's lock, whose holder may be running a constructor that waits for the lock in shell.cc. So the
// first calls come as this is loaded. A function-local static would wait in the same way.
auto next_spawn(bool searches_path) {
  static constinit std::atomic<void*> found[2]{};
  std::atomic<void*>& next = found[searches_path ? 1 : 0];
  if (next == nullptr) next = dlsym(RTLD_NEXT, searches_path ? "posix_spawnp" : "posix_spawn");
  return reinterpret_cast<decltype(&posix_spawn)>(next.load());
}

[[gnu::constructor(101)]] void start() {
  if (__spawni == nullptr) next_spawn(false), next_spawn(true);
  pthread_atfork(nullptr, nullptr, [] { drop_runtime_mask(); });
}

int spawn_with_open_mask(bool searches_path, pid_t* child, const char* program,
                         const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* given,
                         char* const* arguments, char* const* environment) {
  posix_spawnattr_t attributes;  // Plain data in glibc, so it can be copied and needs no destroying.
  posix_spawnattr_init(&attributes);
  if (given != nullptr) attributes = *given;
  short flags = 0;
  posix_spawnattr_getflags(&attributes, &flags);
  sigset_t mask = own_mask();
  if ((flags & POSIX_SPAWN_SETSIGMASK) != 0) posix_spawnattr_getsigmask(&attributes, &mask);
  if (is_runtime_mask(mask)) {
    mask = empty_mask();
    posix_spawnattr_setsigmask(&attributes, &mask);
    posix_spawnattr_setflags(&attributes, static_cast<short>(flags | POSIX_SPAWN_SETSIGMASK));
  }
  if (__spawni != nullptr)
    return __spawni(child, program, actions, &attributes, arguments, environment, searches_path ? 1 : 0);
  return next_spawn(searches_path)(child, program, actions, &attributes, arguments, environment);
}

}  // namespace

sigset_t runtime_signal_mask() {
  sigset_t mask;
  sigfillset(&mask);
  for (const int signal : kLeftOpen) sigdelset(&mask, signal);
  return mask;
}

}  // namespace tern::base

TERN_REPLACES_LIBC int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                                   const posix_spawnattr_t* attributes, char* const arguments[],
                                   char* const environment[]) {
  return tern::base::spawn_with_open_mask(false, child, path, actions, attributes, arguments, environment);
}

TERN_REPLACES_LIBC int posix_spawnp(pid_t* child, const char* name, const posix_spawn_file_actions_t* actions,
                                    const posix_spawnattr_t* attributes, char* const arguments[],
                                    char* const environment[]) {
  return tern::base::spawn_with_open_mask(true, child, name, actions, attributes, arguments, environment);
}

TERN_REPLACES_LIBC int execve(const char* path, char* const arguments[], char* const environment[]) noexcept {
  return tern::base::exec_with_open_mask([&] { syscall(SYS_execve, path, arguments, environment); });
}

TERN_REPLACES_LIBC int execv(const char* path, char* const arguments[]) noexcept {
  return execve(path, arguments, environ);
}

// execvpe stays the C library's, because dlsym is not safe in a child.
TERN_REPLACES_LIBC int execvp(const char* name, char* const arguments[]) noexcept {
  return tern::base::exec_with_open_mask([&] { execvpe(name, arguments, environ); });
}

TERN_REPLACES_LIBC int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = tern::base::exec_list(first, rest, [&](char** arguments) { return execv(path, arguments); });
  va_end(rest);
  return result;
}

TERN_REPLACES_LIBC int execlp(const char* name, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = tern::base::exec_list(first, rest, [&](char** arguments) { return execvp(name, arguments); });
  va_end(rest);
  return result;
}

TERN_REPLACES_LIBC int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = tern::base::exec_list(
      first, rest, [&](char** arguments) { return execve(path, arguments, va_arg(rest, char* const*)); });
  va_end(rest);
  return result;
}
