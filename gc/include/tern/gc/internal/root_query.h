// The collector as a heap snapshot sees it. Not for users.
#pragma once

namespace tern::gc {

// Whether a word of unmanaged memory, on no stack, keeps alive what it points at.
bool is_root_word(const void* slot);

}  // namespace tern::gc
