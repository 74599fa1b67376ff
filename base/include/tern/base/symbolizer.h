// Naming addresses, from the symbol tables and debug information of the loaded files.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tern::base {

// The strings last as long as the process.
struct SourceFrame {
  const char* function = nullptr;  // Mangled. Null if unknown.
  const char* file = nullptr;      // Null without debug information.
  int line = 0;
  uintptr_t offset = 0;  // Into the function; zero if it was inlined.
};

// For one thread at a time. A report of a failure has its own, because the holder of a shared one may have been stopped
// for good. It reads a file when first asked about it, keeps that for ever, and calls malloc.
class Symbolizer {
 public:
  // Fills `frames` with the functions at `address`, the innermost inlined one first, and returns that part: at least
  // one. What it cannot tell for lack of memory or a descriptor it leaves out, and a later call tries again.
  std::span<SourceFrame> at(uintptr_t address, std::span<SourceFrame> frames);

  // Whether the running code is inside this one's at(). Any thread may ask.
  bool is_caller() const;

 private:
  class File;
  std::span<SourceFrame> look_up(uintptr_t address, std::span<SourceFrame> frames);
  File* file_of(uintptr_t address, bool& is_code);

  File* files_ = nullptr;
  std::atomic<std::byte*> stack_{nullptr};
};

// The same for any thread, by a Symbolizer that they share.
std::span<SourceFrame> symbolize(uintptr_t address, std::span<SourceFrame> frames);
// For the heap profile, which leaves out the memory that goes into naming its frames.
bool is_called_by_symbolize();

}  // namespace tern::base
