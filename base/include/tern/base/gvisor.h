#pragma once

namespace tern::base {

// Whether the kernel is gVisor. It needs no descriptor, allocates nothing and keeps errno.
bool is_gvisor();

}  // namespace tern::base
