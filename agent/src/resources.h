// Asking for threads and descriptors in a process that may have none left. Each throws Error, which names the limit.
#pragma once

namespace tern::agent {

// As base::start_runtime_thread, with a stack that is deep enough for gRPC and for reading debug information.
void start_thread(const char* name, void (*body)(void*), void* argument);

// gRPC aborts the process, or hangs, if it cannot get what it needs as it starts. So this takes that much first, and
// gives it back.
void check_room_for_grpc();

}  // namespace tern::agent
