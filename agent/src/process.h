// What the agent finds in the process that it was linked or loaded into.
#pragma once

#include <link.h>

#include <string>

#include "tern/base/os.h"
#include "tern/heap/malloc_link.h"

namespace tern::agent {

// Set if libtern_malloc.so loaded this copy of the agent, before it starts.
extern bool is_preloaded;

// Null unless Tern's malloc is linked or preloaded.
heap::MallocLink* malloc_link();

// As heap::set_sample_rate, and has malloc take part.
size_t set_sampling(size_t rate);

// Empty if the loaded file has none.
std::string build_id(const dl_phdr_info& object);

base::Nanos process_cpu_time();

}  // namespace tern::agent
