// From a snapshot's chunks, or its file, to its analysis.
#include <cerrno>

#include "graph/builder.h"
#include "tern/analysis/heap_graph.h"
#include "tern/proto/snapshot_file.h"
#include "tern/support/error.h"
#include "tern/support/machine.h"

namespace tern::analysis {

bool is_snapshot_file(const std::string& path) {
  const proto::File file(std::fopen(path.c_str(), "re"), std::fclose);
  return file && proto::read_magic(file.get());
}

v1::HeapAnalysis analyse_chunks(const ChunkReader& read, const Stages& stages) {
  if (stages) stages("1 of 5: reading the graph");
  const auto build = [&] {
    SnapshotBuilder builder(support::available_memory_bytes());
    read([&](proto::snapshot::ChunkKind kind, std::string_view bytes) { builder.add(kind, bytes); });
    return std::move(builder).finish();
  };
  return analyse(build(), stages);
}

v1::HeapAnalysis analyse_file(const std::string& path, const Stages& stages) {
  const proto::File file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) throw support::Error::from_errno(errno, "cannot read " + path, "check the path");
  try {
    return analyse_chunks([&](const proto::ChunkReceiver& receive) { proto::read_snapshot(file.get(), receive); },
                          stages);
  } catch (const support::Error& error) {
    throw support::Error(path + ": " + error.what(), error.kind());
  }
}

}  // namespace tern::analysis
