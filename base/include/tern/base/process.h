// What the kernel says about the process and its threads. Nothing here allocates.
#pragma once

#include "tern/base/os.h"

namespace tern::base {

// Zero if it cannot be told.
int os_thread_count();

// Whether the thread waits in a system call. False if it runs, wants to, waits for a page, or cannot be asked.
bool is_thread_asleep(int os_id);

Nanos cpu_time_of(int os_id);

long max_map_count();

}  // namespace tern::base
