#include "tern/client/snapshot_source.h"

#include "tern/analysis/member_namer.h"
#include "tern/proto/snapshot_file.h"
#include "tern/support/text.h"

namespace tern::client {
namespace {

namespace records = proto::snapshot;
using analysis::MemberNamer;

void fetch(const Client& client, const std::string& binary, const std::stop_token& stop, MemberNamer& namer,
           const proto::ChunkReceiver& receive) {
  client.snapshot(stop, [&](const v1::SnapshotChunk& chunk) {
    const auto kind = static_cast<records::ChunkKind>(chunk.kind());
    namer.add(kind, chunk.data());
    receive(kind, chunk.data());
  });
  namer.finish(client.target().pid(), binary, receive);
}

}  // namespace

v1::SavedSnapshot save_snapshot(const Client& client, const std::string& path, const std::string& binary) {
  proto::SnapshotWriter writer(path);
  MemberNamer namer;
  fetch(client, binary, {}, namer, [&](records::ChunkKind kind, std::string_view bytes) { writer.add(kind, bytes); });
  v1::SavedSnapshot saved;
  saved.set_bytes(writer.finish());
  saved.set_file(support::valid_utf8(path));
  saved.set_objects(namer.object_count());
  saved.set_stall_ns(namer.info().stall_ns());
  saved.set_added_bytes(namer.info().added_bytes());
  *saved.mutable_notes() = namer.info().notes();
  return saved;
}

v1::HeapAnalysis analyse_target(const Client& client, const std::stop_token& stop, const analysis::Stages& stages) {
  const auto read = [&](const proto::ChunkReceiver& receive) {
    MemberNamer namer;
    fetch(client, {}, stop, namer, receive);
  };
  return analysis::analyse_chunks(read, stages);
}

}  // namespace tern::client
