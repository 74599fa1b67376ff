// The bytes of a Go 1.26 execution trace: one generation, with its batches, strings and stacks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "profile/symbols.h"
#include "tern/base/internal/os.h"
#include "tern/base/stack_table.h"

namespace tern::agent {

// Go's numbers.
enum class GoEvent : uint8_t {
  procs_change = 9,
  proc_start = 10,
  proc_stop = 11,
  proc_steal = 12,
  proc_status = 13,
  go_create = 14,
  go_start = 16,
  go_destroy = 17,
  go_stop = 19,
  go_block = 20,
  go_unblock = 21,
  syscall_begin = 22,
  syscall_end = 23,
  syscall_end_blocked = 24,
  gc_begin = 29,
  gc_end = 30,
  assist_begin = 35,
  assist_end = 36,
  heap_alloc = 37,
  heap_goal = 38,
  go_label = 39,
  task_begin = 40,
  task_end = 41,
  region_begin = 42,
  region_end = 43,
  log = 44,
  go_status_stack = 48,
};

class TraceWriter {
 public:
  explicit TraceWriter(base::Nanos began);

  // Each event gets a later time than the one before, so that a reader's merge keeps their order.
  void advance_to(base::Nanos time) { time_ = std::max(time_, time); }
  void write(int thread, GoEvent event, std::initializer_list<uint64_t> arguments = {});

  uint64_t string(std::string_view text);
  // Zero for null.
  uint64_t stack(const base::StackRecord* record);
  // A goroutine is named after its outermost frame, so a `name` that is not empty is added as one.
  uint64_t named_stack(const base::StackRecord* record, std::string_view name);

  std::string finish() &&;

 private:
  struct Batch {
    std::string payload;
    base::Nanos base_time = 0;
    base::Nanos last_time = 0;
  };

  void flush(int64_t thread, Batch& batch);
  void add_entry(Batch& table, uint8_t heading, const std::string& entry);

  std::string file_;
  base::Nanos time_;
  std::unordered_map<int, Batch> threads_;
  Batch strings_;
  Batch stacks_;
  std::unordered_map<std::string, uint64_t> string_ids_;
  std::map<std::pair<const base::StackRecord*, uint64_t>, uint64_t> stack_ids_;
  Symbols symbols_;
};

}  // namespace tern::agent
