// Between the runtime's records and the schema's messages.
#pragma once

#include "tern/gc/stats.h"
#include "tern/v1/runtime.pb.h"

namespace tern::agent {

v1::Cycle to_message(const CycleRecord& record);
CycleRecord to_record(const v1::Cycle& cycle);

}  // namespace tern::agent
