// Reads the members of types and globals from a file's DWARF.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace tern::analysis {

// Addresses are the file's own.
class DebugInfo {
 public:
  struct Member {
    std::string name;  // Down to the first that has a type of the standard library's or Tern's.
    std::string type;
    uint64_t element_bytes = 0;  // Of a Slice or a String.
    bool is_raw = false;
    std::string function{};  // Of a local, with the line that declares it.
  };

  // Null unless it is an ELF file with this build id and with debug information.
  static std::unique_ptr<DebugInfo> open(const std::string& path, const std::string& build_id);
  virtual ~DebugInfo() = default;

  // `anchor` is the address of the type's gc::signature_of.
  virtual std::optional<Member> in_type(uint64_t anchor, uint64_t offset) const = 0;
  // `name` is plain, with its namespaces.
  virtual std::optional<Member> in_class(const std::string& name, uint64_t offset) const = 0;
  // `offset` is from the stack pointer of a frame of `size` bytes, whose code stands at `address`.
  virtual std::optional<Member> in_frame(uint64_t address, uint64_t size, uint64_t offset) const = 0;
  virtual std::optional<Member> in_global(uint64_t address) const = 0;
  // Without its namespace. Empty if the address is in none.
  virtual std::string global_name(uint64_t address) const = 0;
  virtual const std::string& path() const = 0;
};

}  // namespace tern::analysis
