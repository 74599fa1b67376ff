// Turns recorded stacks into the frames that a reader wants to see.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "loaded_files.h"
#include "tern/base/symbolizer.h"
#include "tern/support/frames.h"

namespace tern::agent {

struct Frame {
  uintptr_t address;
  size_t depth;        // Among the functions that are inlined at the address, from the innermost.
  std::string symbol;  // Mangled, if it has a mangled name.
  std::string name;    // For people, without parameters.
  std::string file;
  int line;
  size_t offset;
  support::Owner owner;
  bool is_library = false;  // As support::is_library_code says.
};

// What to leave out at the inner end of a stack.
enum class Hide : uint8_t { nothing, runtime, all_of_tern };

class Symbols {
 public:
  const LoadedCode& code() const { return code_; }

  // Innermost first, never empty, and without the frames that start a goroutine. They last as long as this object.
  std::vector<const Frame*> frames(std::span<const uintptr_t> stack, Hide hide);

 private:
  const std::vector<Frame>& at(uintptr_t address);

  const LoadedCode code_;
  const base::SharedSymbolizer symbolizer_;
  std::unordered_map<uintptr_t, std::vector<Frame>> known_;
};

}  // namespace tern::agent
