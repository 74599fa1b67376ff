#include "tern/analysis/ledger_rows.h"

namespace tern::analysis {

std::vector<LedgerRow> ledger_rows(const v1::Ledger& ledger) {
  return {
      {"live", ledger.live_bytes(), "managed objects that the last cycle marked"},
      {"garbage", ledger.garbage_bytes(), "managed objects since then, which the next cycle may free"},
      {"fragmentation", ledger.fragmentation_bytes(), "free slots in pages that hold managed objects"},
      {"free pages", ledger.free_bytes(), "go back to the OS after a few idle seconds"},
      {"malloc", ledger.malloc_bytes(), "malloc and new, with their free blocks"},
      {"stacks", ledger.stack_bytes(), "of goroutines and threads"},
      {"metadata", ledger.metadata_bytes(), "the runtime's tables"},
      {"agent", ledger.agent_bytes(), "its server and its history"},
      {"globals", ledger.global_bytes(), "of the program and its libraries"},
      {"files", ledger.file_bytes(), "code, mapped files and shared memory"},
      {"untouched", ledger.untouched_bytes(), "heap pages counted above, but never written or in swap"},
      {"unexplained", ledger.unexplained_bytes(), "such as the program's own mmap, or another allocator"},
  };
}

}  // namespace tern::analysis
