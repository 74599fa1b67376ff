// Finds the tables for an address, and remembers the rules that they gave. unwind_table.cc reads them.
#include "tracing/frame_rules.h"

#include <sys/auxv.h>

#include <atomic>
#include <bit>
#include <iterator>

#include "tern/base/internal/arch.h"
#include "tracing/unwind_table.h"

namespace tern::base {
namespace {

// The two words are written apart. A mix of two entries matches no key.
struct Entry {
  std::atomic<uint64_t> key_xor_rule{0};
  std::atomic<uint64_t> rule{0};
};
// With four to a set, a few thousand call sites seldom push each other out. Only the pages in use are resident.
struct alignas(kCacheLine) Set {
  Entry entries[4];
};
constexpr int kSetBits = 11;
constinit Set cache[size_t{1} << kSetBits];
constinit std::atomic<unsigned> evictions{0};

Entry& entry_to_replace(Set& set) {
  for (Entry& entry : set.entries) {
    if (entry.key_xor_rule.load(std::memory_order_relaxed) == 0) return entry;
  }
  return set.entries[evictions++ % std::size(set.entries)];
}

}  // namespace

uintptr_t program_entry() { return getauxval(AT_ENTRY); }

FrameRule FrameRules::at(uintptr_t pc) {
  if (!file_.contains(pc)) file_ = find_loaded_file(pc).value_or(LoadedFile{});
  if (file_.unwind_index == nullptr) return {};

  // With the tables' address in the key, a library that takes an unloaded one's place does not inherit its rules.
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  const uint64_t key = (pc ^ reinterpret_cast<uintptr_t>(file_.unwind_index) * kOdd) * kOdd;
  Set& set = cache[key >> (64 - kSetBits)];
  for (const Entry& entry : set.entries) {
    const uint64_t rule = entry.rule.load(std::memory_order_relaxed);
    if ((entry.key_xor_rule.load(std::memory_order_relaxed) ^ rule) == key) return std::bit_cast<FrameRule>(rule);
  }

  const bool is_program = file_.contains(program_entry());
  const FrameRule rule = read_frame_rule(file_.unwind_index, pc, is_running_ || is_program);
  Entry& entry = entry_to_replace(set);
  entry.rule.store(std::bit_cast<uint64_t>(rule), std::memory_order_relaxed);
  entry.key_xor_rule.store(key ^ std::bit_cast<uint64_t>(rule), std::memory_order_relaxed);
  return rule;
}

}  // namespace tern::base
