#include "tern/gc/internal/root_query.h"

#include "roots/unmanaged_roots.h"

namespace tern::gc {

bool is_root_word(const void* slot) {
  const uint64_t* const bits = root_words.find(slot);
  return bits != nullptr && (base::load_relaxed(*bits) & word_bit(slot)) != 0;
}

}  // namespace tern::gc
