// Naming addresses, from the symbol tables and debug information of the loaded files.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tern::base {

// The strings belong to whatever filled it.
struct SourceFrame {
  const char* function = nullptr;  // Mangled. Null if unknown.
  const char* file = nullptr;      // Null without debug information.
  int line = 0;
  uintptr_t offset = 0;  // Into the function; zero if it was inlined.
};

// For one thread at a time. A report of a failure has its own, because the holder of a shared one may have been stopped
// for good. It reads a file when first asked about it, and keeps that in malloc's memory until clear().
class Symbolizer {
 public:
  // Fills `frames` with the functions at `address`, the innermost inlined one first, and returns that part: at least
  // one. What it cannot tell for lack of memory or a descriptor it leaves out, and a later call tries again.
  std::span<SourceFrame> at(uintptr_t address, std::span<SourceFrame> frames);

  void clear();

  // Whether the running code is inside this one's at(). Any thread may ask.
  bool is_caller() const;

 private:
  class File;
  std::span<SourceFrame> look_up(uintptr_t address, std::span<SourceFrame> frames);
  File* file_of(uintptr_t address, bool& is_code);

  File* files_ = nullptr;
  std::atomic<std::byte*> stack_{nullptr};
};

// A hold on the Symbolizer that threads share. It is cleared as the last hold ends, or a snapshot would take its
// megabytes for the service's own growth.
class SharedSymbolizer {
 public:
  SharedSymbolizer();
  ~SharedSymbolizer();
  SharedSymbolizer(const SharedSymbolizer&) = delete;
  SharedSymbolizer& operator=(const SharedSymbolizer&) = delete;

  std::span<SourceFrame> at(uintptr_t address, std::span<SourceFrame> frames) const;

  // For the heap profile, which leaves out the memory that goes into naming its frames.
  static bool is_caller();
};

}  // namespace tern::base
