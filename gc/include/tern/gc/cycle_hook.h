// For parts of the runtime that age their contents by cycles. Not for users.
#pragma once

namespace tern::gc {

// `hook` runs on the collector's thread before each cycle marks anything. That thread is not attached and must stay
// so: the hook may null Ptrs and move plain words, but it may not store a Ptr, allocate or wait for an attached
// thread that is outside a RuntimeScope. There is one hook.
void set_cycle_start_hook(void (*hook)());

}  // namespace tern::gc
