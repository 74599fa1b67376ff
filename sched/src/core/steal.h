// Taking goroutines from other processors.
#pragma once

#include "core/scheduler.h"

namespace tern::sched {

// About what it costs to pass a channel or a lock between two cores, both ends counted.
inline constexpr base::Nanos kRemoteExchange = 300;

// Keeps thieves from the processor until the monitor finds a goroutine left waiting there, or for a millisecond.
void watch(Processor& processor);

// For a spinning worker whose own queue is empty. Gives up after some microseconds, or once there is shared work.
Goroutine* steal(Worker& worker);

}  // namespace tern::sched
