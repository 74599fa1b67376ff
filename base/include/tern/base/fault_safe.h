// Reading memory that may not be mapped. Nothing here allocates or changes errno.
#pragma once

#include <cstddef>
#include <span>

namespace tern::base {

// Copies `ranges` one after another to `out`. Pages that cannot be read come out as zeros, and no others do.
// It may take a lock, so an attached thread calls it in a RuntimeScope, and no signal handler but the handshake's does.
void read_fault_safely(std::span<const std::span<const std::byte>> ranges, std::byte* out);

// Copies a range of a page or less, if all of it can be read and the kernel has a way to. It shares no lock and never
// waits, so any signal handler may call it.
[[nodiscard]] bool try_read(std::span<const std::byte> range, std::byte* out);

// Takes now the descriptors that it may need, while the process has some.
void prepare_fault_safe_reads();

// Whether the aligned word can be read at this moment. Takes no lock.
bool can_read(const void* word);

}  // namespace tern::base
