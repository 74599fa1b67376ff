// Tells a C++ object in a malloc block by its vtable. For the copy of the process: it calls no malloc.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace tern::agent::snapshot {

class Classes {
 public:
  struct Found {
    uint32_t type;          // kMallocType if the word leads to no class's vtable.
    std::string_view name;  // Mangled. It is given only the first time.
  };

  // `files` are the loaded segments, in address order. Types are numbered down from the highest, to `lowest_type`.
  Classes(std::span<const std::span<const std::byte>> files, uint32_t lowest_type);

  Found find(uintptr_t first_word);

 private:
  struct Entry {
    uintptr_t vtable;
    uint32_t type;
  };
  static constexpr size_t kEntries = 1 << 16;

  std::span<const std::byte> rest_of_segment(uintptr_t address) const;
  uintptr_t word_at(uintptr_t address) const;
  std::string_view class_name(uintptr_t vtable) const;

  std::span<const std::span<const std::byte>> files_;
  std::span<Entry> entries_;
  size_t used_ = 0;
  uint32_t lowest_type_;
  uint32_t next_type_ = UINT16_MAX;
};

}  // namespace tern::agent::snapshot
