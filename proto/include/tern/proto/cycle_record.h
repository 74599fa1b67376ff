// Between the runtime's record of a cycle and the schema's.
#pragma once

#include "tern/gc/stats.h"
#include "tern/v1/runtime.pb.h"

namespace tern::proto {

v1::Cycle to_message(const CycleRecord& record);
CycleRecord to_record(const v1::Cycle& cycle);

}  // namespace tern::proto
