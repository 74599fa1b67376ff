// A host with libc functions of its own. It runs under preloaded.cc, which has some too.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "tern/tern.h"

extern "C" int pause() { return puts("the host's pause"); }

int main() {
  setvbuf(stdout, nullptr, _IONBF, 0);
  return tern::run([] {
    pause();
    usleep(1);
    return system("") + execve("/", environ, environ);
  });
}
