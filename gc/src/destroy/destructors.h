// The runtime goroutines that run destructors, and waiting for them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "mark/marker.h"
#include "tern/base/internal/os.h"
#include "tern/base/internal/thread.h"
#include "tern/gc/internal/pacer/facts.h"

namespace tern::gc {

// A destructor that takes this long is blocked, or slow enough that the others should not wait for it.
inline constexpr base::Nanos kTendInterval = 4 * base::kMillisecond;

struct DestructorCounts {
  uint64_t run = 0;
  size_t bytes_freed = 0;  // Of unmanaged memory.
  int64_t graph_room = 0;  // The most nodes that the graph has had since it last gave its memory back.
};
// Since the start.
DestructorCounts destructor_counts();
// Those that are running, or are due and have no owner left to wait for. An attached thread is in a RuntimeScope.
uint64_t pending_destructors();

// The collector's thread calls these five.

// Once the graph has all that destructors may use: see text_elements.h.
void free_dead_text();
// As the cycle ends, with its graph sealed.
void start_destructors(uint64_t cycle);
// Starts a goroutine if destructors are due, and more if those are slow or blocked. Returns when to call again.
base::Nanos tend_destructors();
// Ends the last cycle's unwinding. Destructors that are due stay so.
Unwound stop_unwinding();
// Early in marking. Returns their size.
int64_t add_destructor_roots(Marker& marker, bool minor);

// While all are done: gives back what the graph and the queue have kept for the next cycle.
void release_destructor_memory();

// From now on no destructor starts: the globals that they might use are being destroyed.
void stop_destructors();

// Whether the destructors that cycles up to `cycle` found have all run. An attached thread is in a RuntimeScope.
bool destructors_are_done(uint64_t cycle);
// Whether some are due, or those that are running get on and may lead to more. Blocked ones do not count.
bool destructors_have_work();
// Whether, at the collector's last look, none had ended since the one before and none was using the CPU.
bool destructors_are_stalled();
// That outdates the last look, and the next may be long in coming.
void note_that_a_destructor_got_its_lock();
// A reason to start another goroutine for them.
void note_that_allocation_waits();
// An allocation has not waited for them, because they were blocked. That holds until the time, or they run out of work.
void note_that_destructors_are_outrun(base::Nanos until);
bool destructors_are_outrun();
bool destructor_awaits(const void* lock);
// While one of these lives on the stack of a destructor, that is waiting for a cycle, which must not wait for it in
// turn.
class DestructorIsWaiting {
 public:
  DestructorIsWaiting();
  DestructorIsWaiting(const DestructorIsWaiting&) = delete;
  DestructorIsWaiting& operator=(const DestructorIsWaiting&) = delete;
  ~DestructorIsWaiting();

  static bool any();
};
// Whether some are left from a cycle before the last.
bool destructors_have_backlog();

// Blocks the thread until they are done, or none has finished for `patience`, or `deadline`. Not in a RuntimeScope.
// Returns whether they are done.
bool wait_for_destructors(uint64_t cycle, base::Nanos patience, base::Nanos deadline = base::kForever);

}  // namespace tern::gc
