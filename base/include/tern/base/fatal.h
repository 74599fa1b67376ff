// Messages and fatal checks. Nothing here allocates, so malloc and signal handlers may use it.
#pragma once

namespace tern::base {

// Writes to stderr in a single call, so that lines of different threads do not mix. Cut at 2 KiB.
[[gnu::format(printf, 1, 2)]] void print(const char* format, ...);

// Prints "fatal error: ..." and ends the process with status 2, as Go does.
[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] void fatal(const char* format, ...);

// What an errno value means, in English whatever the locale.
const char* error_text(int error);

}  // namespace tern::base

// An invariant cheap enough to stay on in production.
#define TERN_CHECK(condition)                        \
  (__builtin_expect(static_cast<bool>(condition), 1) \
       ? void()                                      \
       : ::tern::base::fatal("%s:%d: check failed: %s", __FILE_NAME__, __LINE__, #condition))

// An invariant that only the checked build tests. Other builds compile the condition, and emit nothing for it.
#ifdef TERN_CHECKED
#define TERN_ASSERT(condition) TERN_CHECK(condition)
#else
#define TERN_ASSERT(condition) static_cast<void>(false && (condition))
#endif
