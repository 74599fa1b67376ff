// What an allocation owes the collector.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tern/base/internal/thread.h"
#include "tern/heap/lane.h"

namespace tern::gc {

// Reports what the thread has allocated, starts a cycle if one is due, helps it along if marking is behind, and waits
// for it if the heap has no room. It never switches goroutines. The caller may hold a lock, which marking never takes
// but a destructor may, so only the wait for destructors has a bound. Call it in a RuntimeScope; handshakes are
// answered meanwhile.
//
// `upcoming` bytes are about to be allocated as one large object, and count as that until this is destroyed.
// `is_nested` says that the allocation itself was made in a RuntimeScope, as by a move constructor under a channel's
// lock. Those who queue for such a lock answer no handshake, so it does not wait.
class Admission {
 public:
  Admission(base::Thread& thread, const heap::Lane& lane, int64_t upcoming, bool is_nested);
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission();

 private:
  base::Thread& thread_;
  int64_t upcoming_;
  int64_t room_ = 0;  // That it has set aside in the heap.
};

// The objects of a run ask the pacer nothing, and each may own such a block. So this ends the thread's runs now and
// then.
void note_large_block(size_t size) noexcept;

}  // namespace tern::gc
