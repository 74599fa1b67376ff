// Goroutines that wait for a processor without leaving their thread: preempted, pinned, or back from blocking().
#pragma once

#include "core/scheduler.h"

namespace tern::sched {

// gc::Host::step_aside.
void step_aside();

// Signals a worker that is adrift, which then waits for a processor if it is at a place where it may.
void ask_to_pause(Worker& worker);
// Supervisor::on_interrupt.
void on_interrupt(base::Thread& thread, void* context);

// These are called by the worker, inside the scheduler, and return once it has a processor.

// Whether the goroutine may hold a lock that the runtime needs.
enum class MayStall : bool { no, yes };

// Lets others have the processor, and waits in `queue`. One that may stall the runtime may come back adrift instead.
void yield_thread(Worker& worker, Fifo<Worker>& queue, MayStall may_stall = MayStall::no);
// Waits until the goroutine is woken.
void park_pinned(Worker& worker);

// One round of waiting for a stack that someone else is on or holds. In a RuntimeScope, with no lock held.
void pause_for_stack(base::Thread& thread, int round);

}  // namespace tern::sched
