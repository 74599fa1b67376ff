#include "tern/base/no_preempt.h"

TERN_DEFINE_THREAD_LOCAL(tern::base::NoPreemptDepth, tern_no_preempt_depth)
