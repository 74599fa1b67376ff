// Accounts for the resident size. The heap's own counters give some rows, and the kernel the others.
#pragma once

#include <cstdint>
#include <mutex>

#include "accounting/residency.h"
#include "tern/base/internal/os.h"
#include "tern/v1/runtime.pb.h"

namespace tern::agent {

// Any thread may call it.
class Bookkeeper {
 public:
  // Sets the sample's ledger from its other fields. Unless `fresh`, it counts resident pages again only once memory
  // outside the heap has changed. `kept_bytes` is what the agent's history takes.
  void fill(v1::Sample& sample, int64_t kept_bytes, bool fresh);

 private:
  std::mutex mutex_;
  Residency resident_;
  // As of the count.
  int64_t heap_pages_ = 0;
  int64_t outside_heap_ = 0;
  int64_t remainder_ = 0;
  base::Nanos counted_at_ = 0;
  base::Nanos cost_ = 0;
};

// Books on the agent's row the malloc that this thread touches during the scope, inside a library that keeps no count.
class AgentExpense {
 public:
  AgentExpense();
  ~AgentExpense();
  AgentExpense(const AgentExpense&) = delete;
  AgentExpense& operator=(const AgentExpense&) = delete;

 private:
  int64_t faulted_;
  int64_t anonymous_;
};

}  // namespace tern::agent
