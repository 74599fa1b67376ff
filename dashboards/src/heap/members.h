#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "heap/file.h"
#include "target.h"
#include "tern/v1/snapshot.pb.h"

namespace tern::dashboards {

class DebugInfo;

// Notes which words of each type and global have edges in an agent's chunks, and then names them from the program's
// debug information. Its methods throw agent::Error.
class MemberNamer {
 public:
  void add(agent::snapshot::ChunkKind kind, std::string_view bytes);
  // Hands over the names, as more info chunks. Unless it is empty, `binary` stands in for the program's file.
  void finish(const Target& target, const std::string& binary, const ChunkReceiver& receive);

  const v1::SnapshotInfo& info() const { return info_; }
  uint64_t object_count() const { return objects_; }

 private:
  friend class agent::snapshot::Decoder;

  void objects(uint32_t type, uint64_t size, uint64_t count);
  void site(uint64_t object, std::span<const uint64_t> frames);
  void goroutine(const agent::snapshot::Goroutine& goroutine);
  void root(agent::snapshot::Root kind);
  void edge(const agent::snapshot::Edge& edge);

  void name_the_rest(const v1::SnapshotInfo::Module& module, const DebugInfo& debug, const ChunkReceiver& receive);

  agent::snapshot::Decoder decoder_;
  v1::SnapshotInfo info_;
  uint64_t objects_ = 0;
  uint32_t type_ = agent::snapshot::kMallocType;
  std::map<uint32_t, std::vector<bool>> places_;
  std::vector<bool>* current_ = nullptr;
  bool in_globals_ = false;
  std::set<uint64_t> globals_;
  std::set<uint64_t> code_;
};

}  // namespace tern::dashboards
