// Defines the wrappers of table.h.
#include "libc/children.h"
#include "libc/locks.h"
#include "libc/table.h"
#include "libc/waits.h"
#include "tern/base/no_preempt.h"

// NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier,readability-identifier-naming)

// A sanitizer that is linked into the program brings weak wrappers too, and they come first on the link line. It keeps
// what they forward to in these variables, so Tern's go behind them.
#define TERN_DECLARE(name, kind) [[gnu::weak]] extern tern::base::libc::Function real_##name;
namespace __interception {
TERN_WRAPPED_LIBC(TERN_DECLARE)
}

namespace tern::base::libc {

#define TERN_DEFINE(name, kind)                                                                                    \
  static constinit Next next_##name(#name);                                                                        \
  [[gnu::weak, gnu::visibility("default")]] Word wrap_##name(Word, Word, Word, Word, Word, Word, Word) asm(#name); \
  TERN_CALLED_BY_MALLOC Word wrap_##name(Word a, Word b, Word c, Word d, Word e, Word f, Word g) {                 \
    return kind({next_##name.get(), __builtin_return_address(0), {a, b, c, d, e, f, g}});                          \
  }                                                                                                                \
  /* This one, even where another definition has the name. Its label stays out of stack traces. */                 \
  [[gnu::alias(#name)]] static Word own_##name(Word, Word, Word, Word, Word, Word, Word) asm(".Lown_" #name);
TERN_WRAPPED_LIBC(TERN_DEFINE)

namespace {

void install(Next& next, Function wrapper, Function* sanitizers_next) {
  if (sanitizers_next != nullptr && *sanitizers_next != nullptr) {
    next.set(*sanitizers_next);
    *sanitizers_next = wrapper;
  }
  next.get();
}

}  // namespace

// Now, because dlsym takes the loader's lock, and no signal handler or child of vfork may call it.
[[gnu::constructor(101)]] void install_wrappers() {
#define TERN_INSTALL(name, kind) install(next_##name, own_##name, &__interception::real_##name);
  TERN_WRAPPED_LIBC(TERN_INSTALL)
}

}  // namespace tern::base::libc

// NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier,readability-identifier-naming)
