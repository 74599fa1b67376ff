// Whether an execution trace is being taken: all that inline code needs of event_log.h.
#pragma once

#include <atomic>

#include "tern/base/internal/arch.h"

namespace tern::base {

extern constinit std::atomic<bool> event_log_is_open;

// A hint. An EventWriter looks again.
TERN_INLINE bool is_logging_events() { return event_log_is_open.load(std::memory_order_relaxed); }

}  // namespace tern::base
