// The notes of a loaded program or shared object. Unlike symbols, they are there whatever it exports.
#pragma once

#include <link.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace tern::base {

// The contents of the first such note.
std::optional<std::string_view> find_note(const dl_phdr_info& object, std::string_view owner, uint32_t type);

}  // namespace tern::base

// Puts an empty note with the owner "Tern" in the file that this is linked into.
#define TERN_DEFINE_NOTE(type) TERN_DEFINE_NOTE_OF(type)
#define TERN_DEFINE_NOTE_OF(type)                                            \
  asm(".pushsection .note.tern, \"a\", @note\n.balign 4\n.long 5, 0, " #type \
      "\n.asciz \"Tern\"\n.balign 4\n.popsection")
