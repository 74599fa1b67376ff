#include "accounting/frame_places.h"

namespace tern::agent {

void FramePlaces::add(std::span<const uintptr_t> frames, v1::Census::Entry& entry) {
  for (const uintptr_t address : frames) {
    const Mapping* const mapping = code_.mapping_of(address);
    if (mapping == nullptr) continue;
    const auto [index, is_new] = indexes_.try_emplace(mapping->file, modules_.size());
    if (is_new) {
      v1::Census::Module& module = *modules_.Add();
      module.set_path(mapping->file->path);
      module.set_build_id(mapping->file->build_id);
    }
    v1::Census::Frame& frame = *entry.add_frames();
    frame.set_module(index->second);
    frame.set_address(address - mapping->file->bias);
  }
}

}  // namespace tern::agent
