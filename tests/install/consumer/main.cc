// Does the job, says whose malloc it has, and runs until its input ends.
#include <dlfcn.h>
#include <tern/malloc.h>

#include <memory>

#include "job.h"

#pragma weak tern_malloc_owns

namespace {

// Linked or preloaded.
bool has_terns_malloc() {
  auto* owns = &tern_malloc_owns;
  if (owns == nullptr) owns = reinterpret_cast<decltype(owns)>(dlsym(RTLD_DEFAULT, "tern_malloc_owns"));
  return owns != nullptr && owns(std::make_unique<int>().get()) != 0;
}

}  // namespace

int main() {
  return tern::run([] {
    do_job();
    report_and_wait(has_terns_malloc() ? "Tern's malloc" : "another malloc");
  });
}
