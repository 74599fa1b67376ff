// Reads the .eh_frame tables of a loaded file, as far as a FrameRule needs. The Linux Standard Base gives their layout,
// and section 6.4 of DWARF 4 their instructions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tracing/frame_rules.h"

namespace tern::base {

// `index` is the file's .eh_frame_hdr. Unless it `stays_mapped`, it is read through the kernel.
FrameRule read_frame_rule(const std::byte* index, uintptr_t pc, bool stays_mapped);

}  // namespace tern::base
