// The agent's tie to Tern's malloc, which may be linked, preloaded or absent.
#pragma once

#include <cstddef>

#include "tern/heap/malloc_link.h"

namespace tern::agent {

// Set if libtern_malloc.so loaded this copy of the agent, before it starts.
extern bool is_preloaded;

// Null unless Tern's malloc is linked or preloaded.
heap::MallocLink* malloc_link();

// As heap::set_sample_rate, and has malloc take part.
size_t set_sampling(size_t rate);

}  // namespace tern::agent
