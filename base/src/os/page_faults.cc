#include "tern/base/page_faults.h"

#include <sys/resource.h>

#include "tern/base/keep_errno.h"

namespace tern::base {

uint64_t minor_faults() {
  const KeepErrno keep;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

}  // namespace tern::base
