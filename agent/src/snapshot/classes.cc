// In the Itanium ABI an object starts with a pointer into its vtable. The two words before that place are the offset to
// the whole object, and its std::type_info, whose second word is the mangled name. So no symbols are needed.
#include "snapshot/classes.h"

#include <algorithm>
#include <cstring>

#include "tern/base/fault_safe.h"
#include "tern/base/internal/os.h"
#include "tern/proto/snapshot_records.h"

namespace tern::agent::snapshot {
namespace {

using proto::snapshot::kMallocType;

constexpr size_t kWord = sizeof(uintptr_t);
constexpr size_t kLongestName = 2000;

}  // namespace

Classes::Classes(std::span<const std::span<const std::byte>> files, uint32_t lowest_type)
    : files_(files),
      entries_(static_cast<Entry*>(base::map_zeroed(kEntries * sizeof(Entry))), kEntries),
      lowest_type_(lowest_type) {}

std::span<const std::byte> Classes::rest_of_segment(uintptr_t address) const {
  const auto start_of = [](std::span<const std::byte> segment) { return reinterpret_cast<uintptr_t>(segment.data()); };
  const auto after = std::ranges::upper_bound(files_, address, {}, start_of);
  if (after == files_.begin()) return {};
  return after[-1].subspan(std::min(address - start_of(after[-1]), after[-1].size()));
}

// All ones if it cannot be read. A file may have been unloaded since it was listed.
uintptr_t Classes::word_at(uintptr_t address) const {
  const auto* const word = reinterpret_cast<const uintptr_t*>(address);
  return address % kWord == 0 && rest_of_segment(address).size() >= kWord && base::can_read(word) ? *word : UINTPTR_MAX;
}

std::string_view Classes::class_name(uintptr_t vtable) const {
  if (word_at(vtable - 2 * kWord) != 0) return {};
  const uintptr_t name = word_at(word_at(vtable - kWord) + kWord);
  const std::span rest = rest_of_segment(name);
  if (rest.empty() || !base::can_read(reinterpret_cast<const void*>(name - name % kWord))) return {};
  const auto* const text = reinterpret_cast<const char*>(name);
  return {text, strnlen(text, std::min(rest.size(), kLongestName))};
}

Classes::Found Classes::find(uintptr_t first_word) {
  if (first_word % kWord != 0 || rest_of_segment(first_word).empty()) return {kMallocType, {}};
  size_t index = first_word * 0x9e3779b97f4a7c15 >> 48;
  while (entries_[index].vtable != 0 && entries_[index].vtable != first_word) index = (index + 1) % kEntries;
  Entry& entry = entries_[index];
  if (entry.vtable != 0 || used_ >= kEntries / 2) return {entry.type, {}};
  ++used_;
  entry.vtable = first_word;
  // A type_info is itself of a class, and only three describe classes.
  std::string_view name = class_name(first_word);
  const std::string_view kind = name.empty() ? "" : class_name(word_at(word_at(first_word - kWord)));
  if (!kind.starts_with("N10__cxxabiv1") || !kind.ends_with("class_type_infoE") || next_type_ < lowest_type_)
    return {kMallocType, {}};
  if (name.starts_with('*')) name.remove_prefix(1);  // GCC's mark of a name that is not unique.
  return {entry.type = next_type_--, name};
}

}  // namespace tern::agent::snapshot
