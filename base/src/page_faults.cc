#include "tern/base/page_faults.h"

#include <sys/resource.h>

#include <cerrno>

namespace tern::base {

uint64_t minor_faults() {
  const int saved_errno = errno;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  errno = saved_errno;
  return usage.ru_minflt;
}

}  // namespace tern::base
