#pragma once

#include <span>
#include <string>

#include "tern/base/event_log.h"

namespace tern::agent {

// The file for `go tool trace`. Any sequence of events gives one that the tool accepts.
std::string to_go_trace(std::span<const base::Event> events, base::Nanos began, int max_procs);

}  // namespace tern::agent
