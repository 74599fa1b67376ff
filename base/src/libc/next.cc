// Finding the definition that a wrapper forwards to.
#include <dlfcn.h>

#include <cerrno>
#include <cstring>

#include "libc/call.h"
#include "tern/base/fatal.h"
#include "tern/base/keep_errno.h"

namespace tern::base::libc {
namespace {

// For a function that is newer than the C library.
Word missing(Word, Word, Word, Word, Word, Word, Word) {  // NOLINT(readability-named-parameter)
  errno = ENOSYS;
  return static_cast<Word>(-1);
}

// Before glibc 2.36, RTLD_NEXT gives the oldest version of a symbol. These have one with another ABI.
void* current_version(const char* name, void* found) {
  const bool is_condition =
      std::strcmp(name, "pthread_cond_wait") == 0 || std::strcmp(name, "pthread_cond_timedwait") == 0;
  const bool is_spawn = std::strcmp(name, "posix_spawn") == 0 || std::strcmp(name, "posix_spawnp") == 0;
  if ((!is_condition && !is_spawn) || found != dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5")) return found;
  return dlvsym(RTLD_NEXT, name, is_condition ? "GLIBC_2.3.2" : "GLIBC_2.15");
}

void* find_loaded(const char* name) {
  if (void* const found = dlsym(RTLD_NEXT, name)) return current_version(name, found);
  // A library that is linked indirectly comes after libc in the search, and no wrapper of its is found first.
  const bool follows_libc = dlsym(RTLD_NEXT, "read") == nullptr;
  void* const found = follows_libc ? dlsym(RTLD_DEFAULT, name) : nullptr;
  if (follows_libc && dlsym(RTLD_DEFAULT, "read") == nullptr) {
    fatal("this program was linked with -static, but without all of Tern's flags. See `pkg-config --libs tern`");
  }
  dlerror();
  return found;
}

}  // namespace

Function Next::find() {
  const KeepErrno keep;
  const bool is_static = tern_find_in_static_libc != nullptr;
  const Function found = is_static ? tern_find_in_static_libc(name_) : reinterpret_cast<Function>(find_loaded(name_));
  if (is_static && found == nullptr) fatal("static_link.cc lacks %s", name_);
  set(found != nullptr ? found : missing);
  return function_;
}

}  // namespace tern::base::libc
