// Taking a heap snapshot.
#pragma once

#include <functional>
#include <string_view>

#include "tern/proto/snapshot_records.h"

namespace tern::v1 {
class Process;
class Sample;
}  // namespace tern::v1

namespace tern::agent::snapshot {

// It may throw, to give up.
using ChunkSink = std::function<void(proto::snapshot::ChunkKind kind, std::string_view bytes)>;

// Hands over each chunk but the end. Throws Error.
void capture(const v1::Process& process, const v1::Sample& sample, const ChunkSink& sink);

}  // namespace tern::agent::snapshot
