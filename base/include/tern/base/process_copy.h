// A copy-on-write copy of the process, in which memory can be read at leisure as it was at one instant.
// Nothing here calls malloc or takes a lock: the copy has one thread, and the others may have held any lock.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

namespace tern::base {

// Returns zero in the copy, its id in the caller, or minus an errno value. The host sees no fork handler, SIGCHLD or
// child to wait for. The copy keeps only the descriptor `kept`, runs none of the host's signal handlers, dumps no core,
// is the OOM killer's first choice, and dies with the calling thread.
int copy_process(int kept);

// In the copy. It gives its memory back first: the OOM killer passes over a process that is already exiting, and
// would take the original instead.
[[noreturn]] void exit_copy(int status);

// Shortens the time slices of the caller and of its copies. From Linux 6.12 they then wait less for a busy CPU.
void ask_for_prompt_turns();

// Waits for the copy, and says whether it exited with status zero.
bool reap_copy(int id);
// It ends as by exit_copy(1), or else at once.
void stop_copy(int id, bool at_once);
bool has_ended(int id);

// What the copy no longer shares with any process. It walks the page tables. Nothing if the kernel will not say.
std::optional<size_t> unshared_bytes(int id);

// What the machine could still give without swapping.
size_t available_memory_bytes();

using RangeVisitor = void (*)(std::span<const std::byte> range, void* argument);

// The mappings that are private and writable, in address order. False if they cannot be listed.
[[nodiscard]] bool for_each_private_mapping(RangeVisitor visit, void* argument);

// Finds the readable pages that may have been written, so that untouched address space costs next to nothing.
class WrittenPages {
 public:
  WrittenPages();
  WrittenPages(const WrittenPages&) = delete;
  WrittenPages& operator=(const WrittenPages&) = delete;
  ~WrittenPages();

  // Visits those parts of `range`, in address order.
  void for_each(std::span<const std::byte> range, RangeVisitor visit, void* argument) const;

 private:
  int pagemap_;
};

}  // namespace tern::base
