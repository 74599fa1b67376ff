#pragma once

#include <cstdint>
#include <vector>

#include "tern/v1/runtime.pb.h"

namespace tern::analysis {

struct LedgerRow {
  const char* name;
  int64_t bytes;
  const char* meaning;
};

// All of them, always in one order, with the unexplained row last.
std::vector<LedgerRow> ledger_rows(const v1::Ledger& ledger);

}  // namespace tern::analysis
