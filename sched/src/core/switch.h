// Moving a worker onto a goroutine.
#pragma once

#include "core/scheduler.h"

namespace tern::sched {

// From the worker's own stack: runs `goroutine`, and whichever follow it directly, until one comes back here.
void run_goroutine(Worker& worker, Goroutine& goroutine);

}  // namespace tern::sched
