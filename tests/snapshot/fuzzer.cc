// libFuzzer's entry: any bytes must give an analysis or an agent::Error.
// Checksums would stop nearly every input at the door. So one that does not start as a file does is taken as chunks
// already unpacked: a byte for the kind, two for the length, and the data.
#include <cstdio>
#include <string_view>

#include "heap/builder.h"
#include "heap/file.h"
#include "heap/heap.h"

namespace tern::dashboards {
namespace {

constexpr uint64_t kMaxBytes = uint64_t{32} << 20;

Snapshot parse(std::string_view input) {
  SnapshotBuilder builder(kMaxBytes);
  const ChunkReceiver add = [&](agent::snapshot::ChunkKind kind, std::string_view bytes) { builder.add(kind, bytes); };
  if (input.starts_with('T')) {
    const File file(fmemopen(const_cast<char*>(input.data()), input.size(), "r"), std::fclose);
    read_snapshot(file.get(), add);
    input = {};
  }
  while (input.size() >= 3) {
    const std::string_view bytes =
        input.substr(3, static_cast<uint8_t>(input[1]) | static_cast<uint8_t>(input[2]) << 8);
    add(static_cast<agent::snapshot::ChunkKind>(input[0] & 3), bytes);
    input.remove_prefix(3 + bytes.size());
  }
  return std::move(builder).finish();
}

}  // namespace
}  // namespace tern::dashboards

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  using namespace tern::dashboards;
  try {
    const tern::v1::HeapAnalysis analysis = analyse(parse({reinterpret_cast<const char*>(data), size}));
    const tern::v1::HeapAnalysis series[] = {{}, analysis, analysis};
    heap_findings(series);
    diff(series[0], analysis);
    goroutine_growth(series[0], analysis);
    for (const auto& type : analysis.heap().types()) why(analysis, type.name());
  } catch (const tern::agent::Error&) {  // NOLINT(bugprone-empty-catch): a clear refusal is a right answer.
  }
  return 0;
}
