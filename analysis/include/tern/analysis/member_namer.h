#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "tern/proto/snapshot_file.h"
#include "tern/v1/snapshot.pb.h"

namespace tern::analysis {

class DebugInfo;

// Notes which words of each type, global and frame have edges in an agent's chunks, and then names them from the
// program's debug information. Its methods throw support::Error.
class MemberNamer {
 public:
  void add(proto::snapshot::ChunkKind kind, std::string_view bytes);
  // Hands over the names, as more info chunks. Unless it is empty, `binary` stands in for the program's file.
  // `pid` is the service's on this machine, or zero if that is not known.
  void finish(pid_t pid, const std::string& binary, const proto::ChunkReceiver& receive);

  const v1::SnapshotInfo& info() const { return info_; }
  uint64_t object_count() const { return objects_; }

 private:
  friend class proto::snapshot::Decoder;

  void objects(uint32_t type, uint64_t size, uint64_t count);
  void site(uint64_t object, std::span<const uint64_t> frames, double weight);
  void layout(std::span<const uint64_t> frames, std::span<const uint64_t> bottoms);
  void goroutine(const proto::snapshot::Goroutine& goroutine);
  void root(proto::snapshot::Root kind);
  void edge(const proto::snapshot::Edge& edge);

  void name_the_rest(const v1::SnapshotInfo::Module& module, const DebugInfo& debug,
                     const proto::ChunkReceiver& receive);

  proto::snapshot::Decoder decoder_;
  v1::SnapshotInfo info_;
  uint64_t objects_ = 0;
  uint32_t type_ = proto::snapshot::kMallocType;
  std::map<uint32_t, std::vector<bool>> places_;
  std::vector<bool>* current_ = nullptr;
  bool in_globals_ = false;
  std::set<uint64_t> globals_;
  std::set<uint64_t> code_;
  // Of the stack that the edges are of.
  std::vector<uint64_t> frames_;
  std::vector<uint64_t> bottoms_;
  std::set<std::array<uint64_t, 3>> locals_;  // The frame's code and size, and the word's offset in it.
};

}  // namespace tern::analysis
