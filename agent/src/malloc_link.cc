#include "malloc_link.h"

#include <dlfcn.h>

#include <algorithm>

#include "tern/base/settings.h"
#include "tern/heap/sampling.h"

#pragma weak tern_malloc_link

namespace tern::agent {
namespace {

// As in Go, only a program that could write a heap profile pays for sampling.
[[gnu::constructor(103)]] void start_sampling() { set_sampling(std::max(base::debug_settings().memprofilerate, 0)); }

}  // namespace

bool is_preloaded = false;

heap::MallocLink* malloc_link() {
  static heap::MallocLink* const link = &tern_malloc_link != nullptr
                                            ? &tern_malloc_link
                                            : static_cast<heap::MallocLink*>(dlsym(RTLD_DEFAULT, "tern_malloc_link"));
  return link;
}

size_t set_sampling(size_t rate) {
  const size_t old = heap::set_sample_rate(rate);
  if (rate != 0 && malloc_link() != nullptr) malloc_link()->sampler = &heap::kMallocSampler;
  return old;
}

}  // namespace tern::agent
