// Turns recorded stacks into the frames that a reader wants to see.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace tern::agent {

// A loaded file's code.
struct Mapping {
  uintptr_t start;
  uintptr_t limit;
  uintptr_t file_offset;
  uintptr_t load_bias;
  std::string path;
};

struct Frame {
  enum class Owner : uint8_t { program, api, runtime };

  uintptr_t address;
  size_t depth;        // Among the functions that are inlined at the address, from the innermost.
  std::string symbol;  // Mangled, if it has a mangled name.
  std::string name;    // For people, without parameters.
  std::string file;
  int line;
  size_t offset;
  Owner owner;
};

// What to leave out at the inner end of a stack.
enum class Hide : uint8_t { nothing, runtime, all_of_tern };

class Symbols {
 public:
  Symbols();

  // The program comes first.
  const std::vector<Mapping>& mappings() const { return mappings_; }
  // Null if there is none.
  const Mapping* mapping_of(uintptr_t address) const;

  // Innermost first, never empty, and without the frames that start a goroutine. They last as long as this object.
  std::vector<const Frame*> frames(std::span<const uintptr_t> stack, Hide hide);

 private:
  const std::vector<Frame>& at(uintptr_t address);

  std::vector<Mapping> mappings_;
  std::unordered_map<uintptr_t, std::vector<Frame>> known_;
};

}  // namespace tern::agent
