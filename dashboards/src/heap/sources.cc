// Where snapshots come from: an agent, whose chunks get member names added here, or a file, which has them already.
#include <cerrno>

#include "client.h"
#include "heap/builder.h"
#include "heap/file.h"
#include "heap/heap.h"
#include "heap/members.h"
#include "tern/agent/text.h"
#include "tern/base/process_copy.h"

namespace tern::dashboards {
namespace {

namespace records = agent::snapshot;

void fetch(const Client& client, const std::string& binary, const std::stop_token& stop, MemberNamer& namer,
           const ChunkReceiver& receive) {
  client.snapshot(stop, [&](const v1::SnapshotChunk& chunk) {
    const auto kind = static_cast<records::ChunkKind>(chunk.kind());
    namer.add(kind, chunk.data());
    receive(kind, chunk.data());
  });
  namer.finish(client.target(), binary, receive);
}

template <typename Read>
v1::HeapAnalysis analyse_chunks(const Stages& stages, Read read) {
  if (stages) stages("1 of 5: reading the graph");
  const auto build = [&] {
    SnapshotBuilder builder(base::available_memory_bytes());
    read([&](records::ChunkKind kind, std::string_view bytes) { builder.add(kind, bytes); });
    return std::move(builder).finish();
  };
  return analyse(build(), stages);
}

}  // namespace

bool is_snapshot_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "re"), std::fclose);
  return file && read_magic(file.get());
}

v1::SavedSnapshot save_snapshot(const Client& client, const std::string& path, const std::string& binary) {
  SnapshotWriter writer(path);
  MemberNamer namer;
  fetch(client, binary, {}, namer, [&](records::ChunkKind kind, std::string_view bytes) { writer.add(kind, bytes); });
  v1::SavedSnapshot saved;
  saved.set_bytes(writer.finish());
  saved.set_file(agent::valid_utf8(path));
  saved.set_objects(namer.object_count());
  saved.set_stall_ns(namer.info().stall_ns());
  saved.set_added_bytes(namer.info().added_bytes());
  *saved.mutable_notes() = namer.info().notes();
  return saved;
}

v1::HeapAnalysis analyse_target(const Client& client, const std::stop_token& stop, const Stages& stages) {
  return analyse_chunks(stages, [&](const ChunkReceiver& receive) {
    MemberNamer namer;
    fetch(client, {}, stop, namer, receive);
  });
}

v1::HeapAnalysis analyse_file(const std::string& path, const Stages& stages) {
  const File file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) throw agent::Error::from_errno(errno, "cannot read " + path, "check the path");
  try {
    return analyse_chunks(stages, [&](const ChunkReceiver& receive) { read_snapshot(file.get(), receive); });
  } catch (const agent::Error& error) {
    throw agent::Error(path + ": " + error.what(), error.kind());
  }
}

}  // namespace tern::dashboards
