#include "verb.h"

#include <cerrno>
#include <cstdio>

#include "tern/agent/error.h"
#include "tern/agent/text.h"

namespace tern::dashboards {

void notify(std::string_view text) { std::fprintf(stderr, "tern: %s\n", agent::printable(text).c_str()); }

void output(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw agent::Error::from_errno(errno, "cannot write the output", "send it somewhere else");
  }
}

}  // namespace tern::dashboards
