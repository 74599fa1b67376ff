// The program and its libraries, as the loader has mapped them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tern::agent {

struct LoadedFile {
  struct Segment {
    uintptr_t start;
    uintptr_t end;
    uintptr_t file_offset;
    bool is_code;
    bool is_writable;
  };

  std::string path;
  std::string build_id;             // Empty if it has none.
  uintptr_t bias;                   // What the loader added to the file's addresses.
  std::vector<Segment> segments{};  // In address order.
};

// The program comes first.
std::vector<LoadedFile> loaded_files();

// A segment of code.
struct Mapping {
  LoadedFile::Segment segment;
  const LoadedFile* file;
};

class LoadedCode {
 public:
  LoadedCode();
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;

  const std::vector<Mapping>& mappings() const { return mappings_; }
  // Null if there is none.
  const Mapping* mapping_of(uintptr_t address) const;

 private:
  const std::vector<LoadedFile> files_ = loaded_files();
  std::vector<Mapping> mappings_;
};

}  // namespace tern::agent
