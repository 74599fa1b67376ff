// With TERN_AGENT set, libtern_malloc.so loads the agent too. Otherwise the program never pays for gRPC.
#include <dlfcn.h>
#include <strings.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "tern/base/fatal.h"

namespace tern::heap {
namespace {

[[gnu::constructor]] void load_agent() {
  const char* const setting = secure_getenv("TERN_AGENT");
  if (setting == nullptr) return;
  for (const char* const off : {"", "off", "0", "false"}) {
    if (strcasecmp(setting, off) == 0) return;
  }
  if (dlsym(RTLD_DEFAULT, "tern_agent_is_linked") != nullptr) return;
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&load_agent), &self);
  const char* const slash = std::strrchr(self.dli_fname, '/');
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*slibtern_agent_preload.so",
           slash != nullptr ? static_cast<int>(slash + 1 - self.dli_fname) : 0, self.dli_fname);
  void* const library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  void* const start = library != nullptr ? dlsym(library, "tern_start_preloaded_agent") : nullptr;
  if (start == nullptr) {
    return base::print("tern: the agent is not running: %s; build Tern with TERN_AGENT=ON\n", dlerror());
  }
  reinterpret_cast<void (*)()>(start)();
}

}  // namespace
}  // namespace tern::heap
