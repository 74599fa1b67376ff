#include "tern/proto/snapshot_file.h"

#include <unistd.h>
#include <zstd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "tern/support/file.h"

namespace tern::proto {
namespace {

using snapshot::ChunkKind;
using snapshot::kMaxChunkBytes;
using snapshot::throw_corrupt;

constexpr std::string_view kMagic = "TERNSNAP";
constexpr uint32_t kVersion = 2;
constexpr int kCompressionLevel = 1;
constexpr size_t kMaxStoredBytes = 2 * kMaxChunkBytes;

std::string little_endian(uint32_t number) {
  std::string bytes;
  for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(number >> shift);
  return bytes;
}

std::string read_bytes(std::FILE* file, size_t size) {
  std::string bytes(size, '\0');
  if (std::fread(bytes.data(), 1, size, file) == size) return bytes;
  if (std::ferror(file) != 0) throw support::Error::from_errno(errno, "cannot read the snapshot", "check the file");
  throw support::Error("the snapshot is truncated; copy or take it again");
}

uint32_t read_number(std::FILE* file) {
  uint32_t number = 0;
  for (const char byte : read_bytes(file, sizeof number))
    number = number >> 8 | uint32_t{static_cast<uint8_t>(byte)} << 24;
  return number;
}

}  // namespace

SnapshotWriter::SnapshotWriter(std::string path)
    : path_(std::move(path)), partial_(path_ + ".XXXXXX"), compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  support::check_writable(path_);
  std::error_code ignored;
  if (const auto status = std::filesystem::symlink_status(path_, ignored); exists(status) && !is_regular_file(status)) {
    throw support::Error("cannot write " + path_ + ": it is not a regular file; choose another");
  }
  const int descriptor = mkstemp(partial_.data());
  if (descriptor < 0) support::throw_unwritable(path_);
  file_.reset(fdopen(descriptor, "w"));
  if (!file_ || !compressor_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel, kCompressionLevel);
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_checksumFlag, 1);
  write(std::string(kMagic) + little_endian(kVersion));
}

SnapshotWriter::~SnapshotWriter() {
  if (!partial_.empty()) unlink(partial_.c_str());
}

void SnapshotWriter::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) support::throw_unwritable(path_);
  size_ += bytes.size();
}

void SnapshotWriter::add(ChunkKind kind, std::string_view bytes) {
  if (bytes.size() > kMaxChunkBytes) throw_corrupt("a chunk is too long");
  const std::string plain = static_cast<char>(kind) + std::string(bytes);
  std::string stored(ZSTD_compressBound(plain.size()), '\0');
  const size_t size = ZSTD_compress2(compressor_.get(), stored.data(), stored.size(), plain.data(), plain.size());
  if (ZSTD_isError(size) != 0)
    throw support::Error(std::string("cannot compress the snapshot: ") + ZSTD_getErrorName(size));
  write(little_endian(static_cast<uint32_t>(size)));
  write({stored.data(), size});
  ++chunks_;
}

uint64_t SnapshotWriter::finish() {
  add(ChunkKind::end, little_endian(static_cast<uint32_t>(chunks_)));
  if (std::fclose(file_.release()) != 0 || std::rename(partial_.c_str(), path_.c_str()) != 0)
    support::throw_unwritable(path_);
  partial_.clear();
  return size_;
}

bool read_magic(std::FILE* file) {
  std::string magic(kMagic.size(), '\0');
  return std::fread(magic.data(), 1, magic.size(), file) == magic.size() && magic == kMagic;
}

void read_snapshot(std::FILE* file, const ChunkReceiver& receive) {
  if (!read_magic(file)) throw support::Error("it is not a snapshot; `tern snapshot` writes those");
  if (const uint32_t version = read_number(file); version == 0 || version > kVersion) {
    if (version == 0) throw_corrupt("its version is zero");
    throw support::Error::newer_format(version, kVersion);
  }
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> decompressor(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!decompressor) throw std::bad_alloc();
  std::string plain(kMaxChunkBytes + 1, '\0');
  for (uint32_t chunks = 0;; ++chunks) {
    const uint32_t stored_size = read_number(file);
    if (stored_size > kMaxStoredBytes) throw_corrupt("a chunk is too long");
    const std::string stored = read_bytes(file, stored_size);
    const size_t size =
        ZSTD_decompressDCtx(decompressor.get(), plain.data(), plain.size(), stored.data(), stored.size());
    if (ZSTD_isError(size) != 0 || size == 0) throw_corrupt("chunk " + std::to_string(chunks + 1) + " is damaged");
    const auto kind = static_cast<ChunkKind>(static_cast<uint8_t>(plain[0]));
    const std::string_view bytes(&plain[1], size - 1);
    if (kind != ChunkKind::end) {
      receive(kind, bytes);
    } else if (bytes != little_endian(chunks) || std::fgetc(file) != EOF) {
      throw_corrupt("chunks are missing, or have been added");
    } else {
      return;
    }
  }
}

}  // namespace tern::proto
