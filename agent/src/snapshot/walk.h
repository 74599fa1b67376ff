// The part of a snapshot that runs in the copy of the process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/handshake.h"
#include "tern/base/internal/arch.h"
#include "tern/heap/malloc_link.h"
#include "tern/proto/snapshot_records.h"

namespace tern::agent::snapshot {

// What precedes each chunk in the pipe.
struct ChunkHead {
  proto::snapshot::ChunkKind kind;
  uint32_t size;
};

// A chunk for the process itself. The class's mangled name follows this.
struct ClassHead {
  static constexpr auto kKind = static_cast<proto::snapshot::ChunkKind>(UINT32_MAX);

  uint64_t type;
  uint64_t vtable;
};

struct WalkOrder {
  int pipe;
  std::span<const std::span<const std::byte>> globals;  // The writable segments of each loaded file.
  std::span<const std::span<const std::byte>> files;    // All their segments, in address order.
  std::span<const base::Frame> waiting;                 // Where threads were in a system call, just before the copy.
  const heap::MallocLink* malloc;
};

// Writes the graph to the pipe, and exits: with status zero if it is whole.
[[noreturn]] void walk_and_exit(const base::StoppedWorld& world, const WalkOrder& order);

}  // namespace tern::agent::snapshot
