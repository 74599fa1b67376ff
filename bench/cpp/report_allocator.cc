// For a program whose main() knows nothing of the harness.
#include "workload.h"

namespace {

[[gnu::destructor]] void at_exit() { bench::report_allocator(); }

}  // namespace
