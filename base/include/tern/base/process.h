// What the kernel says about the process and its threads. Only what lists a directory allocates.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tern/base/internal/os.h"

namespace tern::base {

bool is_main_thread();

// Zero if it cannot be told.
int os_thread_count();

// Whether the thread waits in a system call. False if it runs, wants to, waits for a page, or cannot be asked.
bool is_thread_asleep(int os_id);

Nanos cpu_time_of(int os_id);
Nanos process_cpu_time();
// How many faults of the process, or of the calling thread, the kernel has served without I/O.
uint64_t minor_faults();
uint64_t thread_minor_faults();

size_t virtual_bytes();
size_t descriptor_limit();
// Raises the soft limit on open files to just below the hard one. New programs get the old limit. Call it once.
void raise_descriptor_limit();

struct KernelMapping {
  uintptr_t start;
  uintptr_t end;
  std::string_view permissions;  // Such as "rw-p".
  bool is_anonymous;
  std::string_view name;  // Such as a path, or "[heap]".
};
// In address order. False if they cannot be listed.
bool for_each_mapping(void (*visit)(const KernelMapping& mapping, void* argument), void* argument);

// These two list a directory. They give nothing, and zero, if it cannot be opened.
std::optional<std::vector<int>> os_thread_ids();
size_t open_descriptors();

long max_map_count();

}  // namespace tern::base
