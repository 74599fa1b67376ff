// The part of a snapshot that is not its graph: the process, its types and files, and names for its addresses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "snapshot/capture.h"
#include "tern/base/internal/os.h"

namespace tern::agent::snapshot {

class Description {
 public:
  struct Cost {
    base::Nanos stall;
    int64_t added_bytes;
    int64_t (*room_left)();
  };

  Description(const v1::Process& process, const v1::Sample& sample);
  ~Description();

  std::span<const std::span<const std::byte>> globals() const;
  // Every loaded segment, in address order.
  std::span<const std::span<const std::byte>> files() const;

  void add_class(uint32_t type, uint64_t vtable, const std::string& mangled_name);

  // Takes each chunk of roots, in order.
  void note_addresses(std::string_view chunk);

  // Writes the info chunks. Naming reads the program's symbols into memory, so it is left out if there is no room.
  void finish(const Cost& cost, const ChunkSink& sink);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tern::agent::snapshot
