#include "tern/support/notify.h"

#include <cstdio>

#include "tern/support/text.h"

namespace tern::support {

void notify(std::string_view text) { std::fprintf(stderr, "tern: %s\n", printable(text).c_str()); }

}  // namespace tern::support
