// Stands for a tool that wraps libc's functions with LD_PRELOAD.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

int say(const char* text) { return puts(text) < 0 ? 1 : 0; }

}  // namespace

extern "C" int usleep(useconds_t /*time*/) { return say("the library's usleep"); }
extern "C" int system(const char* /*command*/) { return say("the library's system"); }
extern "C" int execve(const char* /*path*/, char* const* /*arguments*/, char* const* /*environment*/) noexcept {
  return say("the library's execve");
}
