// OpenSSL's errors as std::error_code.
#pragma once

#include <openssl/err.h>

#include <cstdint>
#include <system_error>

#include "tern/base/sanitizer.h"
#include "tern/sched/goroutine.h"

namespace tern::tls {

// What was being done. A code's message starts with it.
enum class Step : uint8_t { protocol, roots, certificate, key };

// Surrounds calls of OpenSSL and the reading of their errors, which queue up with the thread.
class OpenSslScope {
 public:
  // Other code on this thread may have left errors, which SSL_get_error would take for ours.
  OpenSslScope() { forget_errors(); }
  ~OpenSslScope() { forget_errors(); }
  OpenSslScope(const OpenSslScope&) = delete;
  OpenSslScope& operator=(const OpenSslScope&) = delete;

  // The first error in the queue, which is the cause of the rest. Never zero.
  std::error_code error(Step step = Step::protocol) const;

 private:
  // Clearing frees and rewrites every slot, so it is worth looking first.
  static void forget_errors() {
    if (ERR_peek_error() != 0) ERR_clear_error();
  }

  // Tern never waits inside OpenSSL, but a callback of the user's may.
  ThreadPin pin_;
  // TSan sees OpenSSL's calls to libc, but not its atomics, nor that goroutines take turns at a thread's state.
  base::RacesIgnored races_;
};

}  // namespace tern::tls
