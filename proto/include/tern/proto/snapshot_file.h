// Snapshot files: see docs/snapshot-format.md. All of this throws support::Error.
#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "tern/proto/snapshot_records.h"

struct ZSTD_CCtx_s;

namespace tern::proto {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
using ChunkReceiver = std::function<void(snapshot::ChunkKind kind, std::string_view bytes)>;

// Only its owner can read the file, and it appears only once it is whole.
class SnapshotWriter {
 public:
  explicit SnapshotWriter(std::string path);
  SnapshotWriter(const SnapshotWriter&) = delete;
  SnapshotWriter& operator=(const SnapshotWriter&) = delete;
  ~SnapshotWriter();

  void add(snapshot::ChunkKind kind, std::string_view bytes);
  // Returns the file's size.
  uint64_t finish();

 private:
  void write(std::string_view bytes);

  std::string path_;
  std::string partial_;
  File file_{nullptr, std::fclose};
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> compressor_;
  uint64_t chunks_ = 0;
  uint64_t size_ = 0;
};

// Reads the first bytes, and says whether they are a snapshot's.
bool read_magic(std::FILE* file);
// Hands over each chunk but the end.
void read_snapshot(std::FILE* file, const ChunkReceiver& receive);

}  // namespace tern::proto
