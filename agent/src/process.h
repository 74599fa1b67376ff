// What the agent finds in the process that it was linked or loaded into.
#pragma once

#include <cstddef>

#include "tern/base/os.h"
#include "tern/heap/malloc_link.h"

namespace tern::agent {

// Set if libtern_malloc.so loaded this copy of the agent, before it starts.
extern bool is_preloaded;

// Null unless Tern's malloc is linked or preloaded.
heap::MallocLink* malloc_link();

// As heap::set_sample_rate, and has malloc take part.
size_t set_sampling(size_t rate);

base::Nanos process_cpu_time();

}  // namespace tern::agent
