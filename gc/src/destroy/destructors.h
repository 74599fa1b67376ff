// The queue of dead objects whose destructors are due, and the runtime goroutines that run them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "mark/marker.h"
#include "roots/function_ref.h"
#include "tern/base/internal/os.h"

namespace tern::gc {

// The unmanaged memory that destructors have freed.
struct DestructorTally {
  size_t bytes_freed = 0;
  size_t roots_freed = 0;
};

// Null unless the caller is a goroutine that runs destructors.
DestructorTally* running_destructor_tally();

struct DestructorCounts {
  uint64_t queued = 0;
  uint64_t run = 0;
  DestructorTally freed;
};
// Since the start.
DestructorCounts destructor_counts();

struct DestructorChunk;

// Collects the dying objects of one cycle, for the end of the queue.
class DestructorBatch {
 public:
  explicit DestructorBatch(uint64_t cycle) : cycle_(cycle) {}

  void add(std::byte* slot);
  void enqueue();

 private:
  uint64_t cycle_;
  uint64_t count_ = 0;
  DestructorChunk* head_ = nullptr;
  DestructorChunk* tail_ = nullptr;
};

// The collector's thread calls these three.

// Early in marking: objects that a goroutine has taken for destruction are roots.
void add_destructor_roots(Marker& marker);
// While finishing, when nothing leaves the queue.
void for_each_queued(FunctionRef<void(std::span<std::byte* const> slots)> visit);
// Starts a goroutine if destructors are due, and more if those are slow or blocked. Returns when to call again.
base::Nanos tend_destructors();

// From now on no destructor starts: the globals that they might use are being destroyed.
void stop_destructors();

// Whether the destructors that cycles up to `cycle` found have all run.
bool destructors_are_done(uint64_t cycle);
// None waits in the queue, although some may be running or blocked.
bool destructors_have_all_begun();
// Blocks the thread until they have, or none has finished for `patience`, or `deadline`. Not in a RuntimeScope.
void wait_for_destructors(uint64_t cycle, base::Nanos patience, base::Nanos deadline = base::kForever);

}  // namespace tern::gc
