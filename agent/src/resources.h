// Asking for threads, descriptors and memory in a process that may have none left. Each throws Error, which names the
// limit.
#pragma once

namespace tern::agent {

// As base::start_runtime_thread, with a stack that is deep enough for gRPC and for reading debug information.
void start_thread(const char* name, void (*body)(void*), void* argument);

// The rest take what a step needs, and give it back. They go before steps that cannot report a failure.

// gRPC aborts the process, or hangs, if it runs short as it starts.
void check_room_for_grpc();
// It aborts whenever malloc fails.
void check_room_for_connection();
// The collector ends the process if its thread cannot start.
void check_room_for_first_cycle();

}  // namespace tern::agent
