// Goroutines in calls that may block their thread.
#pragma once

#include "tern/base/supervisor.h"

namespace tern::sched {

// Supervisor's functions.
void begin_call(base::BlockingCall& call);
void end_call(base::BlockingCall& call);
void count_lock(bool has_owner, int change);

}  // namespace tern::sched
