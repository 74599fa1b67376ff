// The keyed hash of text, and the seeds of tables.
//
// Input enters only as a factor of a full product, and each factor is masked by a secret of its own. So nobody who
// lacks the secrets can zero a factor, swap the two, or cancel one block with the next.
#include "tern/gc/hash.h"

#include <cstring>

#include "tern/base/internal/os.h"
#include "tern/gc/internal/table.h"

namespace tern {
namespace {

struct Secrets {
  uint64_t left = base::random_seed();
  uint64_t right = base::random_seed();
  uint64_t length = base::random_seed();
  uint64_t table = base::random_seed();
};

// Made on first use, since a global Map may be filled before this file's globals are.
const Secrets& secrets() {
  static const Secrets kSecrets;
  return kSecrets;
}

template <typename Word>
uint64_t read(const char* at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

}  // namespace

size_t hash_bytes(std::string_view bytes) noexcept {
  const Secrets& secret = secrets();
  const char* const data = bytes.data();
  const size_t size = bytes.size();
  uint64_t state = secret.right;
  // The last two words may overlap each other or the blocks before. With the size they still determine the text.
  uint64_t left = 0;
  uint64_t right = 0;
  if (size >= 8) {
    for (size_t at = 0; at + 16 < size; at += 16) {
      state = gc::fold_product(read<uint64_t>(data + at) ^ secret.left, read<uint64_t>(data + at + 8) ^ state);
    }
    left = read<uint64_t>(data + (size > 16 ? size - 16 : 0));
    right = read<uint64_t>(data + size - 8);
  } else if (size >= 4) {
    left = read<uint32_t>(data);
    right = read<uint32_t>(data + size - 4);
  } else if (size > 0) {
    left = read<uint8_t>(data) | read<uint8_t>(data + size / 2) << 8;
    right = read<uint8_t>(data + size - 1);
  }
  return gc::fold_product(gc::fold_product(left ^ secret.left, right ^ state), size ^ secret.length);
}

uint64_t gc::table_seed(const int8_t* control) {
  return scramble(reinterpret_cast<uintptr_t>(control), secrets().table);
}

}  // namespace tern
