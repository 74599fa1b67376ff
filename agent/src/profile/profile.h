// A profile before it is written in any format.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "profile/symbols.h"
#include "tern/base/internal/os.h"
#include "tern/base/stack_table.h"
#include "tern/profile.h"
#include "tern/support/type_names.h"

namespace tern::agent {

struct Profile {
  struct Type {
    const char* name;
    const char* unit;
  };
  struct Sample {
    // An object's is its type, as `tern heap` shows it.
    std::string label() const {
      std::string text(stack->label());
      return object_size != 0 ? support::plain_type(text) : text;
    }

    const base::StackRecord* stack;
    std::array<int64_t, 4> values;  // One for each type.
    const char* label_key = "";     // Of the record's label.
    int64_t object_size = 0;
    std::string_view user_labels{};  // For sched::decode_labels.
  };

  ProfileKind kind;
  std::vector<Type> types;
  Type period_type;
  int64_t period;
  Hide hide;
  std::vector<Sample> samples{};
  std::vector<std::string> notes{};
  base::Nanos unix_time = base::unix_time();
  base::Nanos duration = 0;
};

// What Go's dump says of each goroutine.
struct GoroutineEntry {
  uint64_t id;
  uint64_t parent_id;
  uintptr_t spawn_site;
  const char* status;
  bool pinned;
  const base::StackRecord* stack;  // Its label is the goroutine's name.
};

// Gzipped.
std::string to_pprof(const Profile& profile);
// Go's debug=1.
std::string to_text(const Profile& profile);
// Go's debug=2.
std::string to_dump(std::span<const GoroutineEntry> goroutines);

}  // namespace tern::agent
