#include "verb.h"

#include <cerrno>
#include <cstdio>

#include "tern/support/error.h"

namespace tern::cli {

void output(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw support::Error::from_errno(errno, "cannot write the output", "send it somewhere else");
  }
}

}  // namespace tern::cli
