// The threads behind gRPC's completion queues. gRPC does its network I/O inside Next(), and offers no descriptor that
// the runtime's poller could wait for in its place.
#pragma once

#include <grpcpp/completion_queue.h>
#include <pthread.h>

#include <algorithm>
#include <thread>

#include "tern/grpc/internal/completion.h"
#include "tern/sched/goroutine.h"

namespace tern::rpc::internal {

// A guess: such a thread does about a quarter of a small call's work.
inline size_t queue_count() { return static_cast<size_t>(std::clamp(max_procs() / 4, 1, 8)); }

// The only thread of `queue`, so tags complete in order. It ends after the queue's Shutdown().
inline std::thread start_draining(grpc::CompletionQueue& queue) {
  return std::thread([&queue] {
    pthread_setname_np(pthread_self(), "tern-grpc");
    void* tag = nullptr;
    for (bool ok = false; queue.Next(&tag, &ok);) static_cast<Tag*>(tag)->complete(ok);
  });
}

}  // namespace tern::rpc::internal
