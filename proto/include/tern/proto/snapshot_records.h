// The records that a heap snapshot's graph is made of: docs/snapshot-format.md in code.
// Encoding allocates nothing, since it runs in a copy of the process.
#pragma once

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "tern/support/error.h"
#include "tern/support/text.h"

namespace tern::proto::snapshot {

enum class ChunkKind : uint32_t { end, objects, roots, info };
inline constexpr size_t kMaxChunkBytes = size_t{1} << 20;

enum class Tag : uint8_t { objects, shape, edge, goroutine, root, site, sample, layout };
inline constexpr int kTagBits = 3;
inline constexpr uint64_t kMaxRun = 15;
inline constexpr size_t kMaxFrames = 128;
inline constexpr size_t kMaxText = 64;

inline constexpr uint32_t kMallocType = 0;
inline constexpr double kCountsPerWeight = 16;

// For an info chunk, which must stay under kMaxChunkBytes with a few hundred names in it.
inline std::string fit_name(std::string_view name) { return support::valid_utf8(name.substr(0, 2000)); }

enum class Root : uint8_t { globals, thread, unmanaged, runtime };

struct Edge {
  uint64_t place;  // A word's index in an object or among the globals, or as a stack's layout says.
  uint64_t target;
  bool borrowed;  // It keeps nothing alive, or is unlikely to be a pointer.
  // If the next word could be a small length in the target: its number of bits, and kInterior. Else zero.
  // To a malloc block it can be one of the other three instead.
  uint8_t window = 0;

  static constexpr uint8_t kInterior = 0x80;
  // The target is a container's node and points back, so the word is no leftover.
  static constexpr uint8_t kOwns = 0x40;
  // Likewise, and the target is the first of a chain of nodes that are linked by their first words.
  static constexpr uint8_t kOwnsChain = 0x41;
  // The word looks like the end of a full std::vector, whose block is the one before the target. It is borrowed.
  static constexpr uint8_t kEndOfVector = 0x42;
};

struct Goroutine {
  uint64_t id;
  uint64_t spawn_site;
  uint64_t waited_ns;
  uint64_t stack_bytes;
  bool is_runtime;
  bool needs_peer;
  std::string_view status;
  std::string_view name;
  std::span<const uint64_t> frames;
};

// The index of the frame that has the place. Without `bottoms`, as in version 1, that is the place itself.
inline size_t frame_of(std::span<const uint64_t> bottoms, uint64_t place) {
  if (bottoms.empty()) return place;
  const auto above = std::ranges::find_if(bottoms.subspan(1), [&](uint64_t bottom) { return bottom > place; });
  return above - bottoms.subspan(1).begin();
}

// Calls `sink(kind, bytes)` with each chunk.
template <typename Sink>
class Encoder {
 public:
  explicit Encoder(Sink sink) : sink_(sink) {}

  void object(uint32_t type, uint64_t size) {
    if (type != type_ || size != size_) {
      begin(Tag::shape, type_ = type);
      put(size_ = size);
    }
    if (run_ == kMaxRun) end_run();
    ++run_;
    target_ = objects_++;
    place_ = 0;
  }

  // Of the last node. Places may not decrease.
  void edge(const Edge& edge) {
    begin(Tag::edge, (edge.place - place_) << 2 | (edge.window != 0 ? 2 : 0) | (edge.borrowed ? 1 : 0));
    const uint64_t step = edge.target - target_;
    put(step << 1 ^ (0 - (step >> 63)));
    if (edge.window != 0) put(edge.window);
    place_ = edge.place;
    target_ = edge.target;
  }

  // These come after all objects, and goroutines before the other roots.
  void site(uint64_t object, std::span<const uint64_t> frames, double weight) {
    begin_root(Tag::sample, object);
    put(static_cast<uint64_t>(weight * kCountsPerWeight));
    put(frames);
  }
  void goroutine(const Goroutine& goroutine) {
    begin_root(Tag::goroutine, (goroutine.is_runtime ? 2 : 0) | (goroutine.needs_peer ? 1 : 0));
    for (const uint64_t number : {goroutine.id, goroutine.spawn_site, goroutine.waited_ns, goroutine.stack_bytes})
      put(number);
    put(goroutine.status);
    put(goroutine.name);
    put(goroutine.frames);
  }
  void root(Root kind) { begin_root(Tag::root, static_cast<uint64_t>(kind)); }
  // Of the last goroutine or thread, before its edges: the place at which each frame starts. Empty `frames` stand for
  // the goroutine's own.
  void layout(std::span<const uint64_t> frames, std::span<const uint64_t> bottoms) {
    begin_root(Tag::layout, 0);
    put(frames);
    put(bottoms);
  }

  void finish() {
    end_run();
    flush();
  }

 private:
  static constexpr size_t kChunkBytes = size_t{60} << 10;
  static constexpr size_t kMaxRecordBytes = 4096;

  void flush() {
    if (used_ != 0) sink_(kind_, std::string_view(buffer_.data(), used_));
    used_ = 0;
  }

  void start(Tag tag, uint64_t argument) {
    if (used_ >= kChunkBytes) flush();
    put(argument << kTagBits | static_cast<uint64_t>(tag));
  }
  void end_run() {
    if (run_ != 0) start(Tag::objects, run_);
    run_ = 0;
  }
  void begin(Tag tag, uint64_t argument) {
    end_run();
    start(tag, argument);
  }
  void begin_root(Tag tag, uint64_t argument) {
    if (kind_ != ChunkKind::roots) finish();
    kind_ = ChunkKind::roots;
    start(tag, argument);
    place_ = 0;
  }

  void put(uint64_t number) {
    auto* const start = reinterpret_cast<uint8_t*>(&buffer_[used_]);
    used_ += google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, start) - start;
  }
  void put(std::string_view text) {
    text = text.substr(0, kMaxText);
    put(text.size());
    used_ += text.copy(&buffer_[used_], text.size());
  }
  void put(std::span<const uint64_t> frames) {
    frames = frames.first(std::min(frames.size(), kMaxFrames));
    put(frames.size());
    for (const uint64_t frame : frames) put(frame);
  }

  Sink sink_;
  ChunkKind kind_ = ChunkKind::objects;
  uint32_t type_ = 0;
  uint64_t size_ = 0;
  uint64_t run_ = 0;
  uint64_t objects_ = 0;
  uint64_t place_ = 0;
  uint64_t target_ = 0;
  size_t used_ = 0;
  std::array<char, kChunkBytes + kMaxRecordBytes> buffer_;
};

[[noreturn]] inline void throw_corrupt(const std::string& what) {
  throw support::Error("the snapshot is corrupt: " + what);
}

// Calls a visitor's objects(type, size, count), edge(edge), site(object, frames, weight), goroutine(goroutine),
// root(kind) and layout(frames, bottoms). A weight is zero in version 1, which has none.
class Decoder {
 public:
  // Throws Error.
  template <typename Visitor>
  void decode(std::string_view chunk, Visitor& visitor) {
    google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(chunk.data()),
                                                 static_cast<int>(chunk.size()));
    chunk_ = chunk;
    input_ = &input;
    while (!rest().empty()) {
      const uint64_t head = number();
      const uint64_t argument = head >> kTagBits;
      const auto tag = static_cast<Tag>(head % (1 << kTagBits));
      if (tag != Tag::edge) place_ = 0;
      switch (tag) {
        case Tag::edge:
          visitor.edge(edge(argument));
          break;
        case Tag::objects:
          if (argument == 0 || argument > kMaxRun) throw_corrupt("a run of objects has an impossible length");
          target_ = (objects_ += argument) - 1;
          visitor.objects(type_, size_, argument);
          break;
        case Tag::shape:
          size_ = number();
          if (argument > UINT16_MAX || size_ >> 48 != 0) throw_corrupt("an object has an impossible type or size");
          type_ = static_cast<uint32_t>(argument);
          break;
        case Tag::site:
        case Tag::sample: {
          const double weight = tag == Tag::sample ? static_cast<double>(number()) / kCountsPerWeight : 0;
          visitor.site(argument, list(frames_), weight);
          break;
        }
        case Tag::layout: {
          const std::span frames = list(frames_);
          visitor.layout(frames, list(bottoms_));
          break;
        }
        case Tag::goroutine:
          visitor.goroutine(Goroutine{number(), number(), number(), number(), (argument & 2) != 0, (argument & 1) != 0,
                                      text(), text(), list(frames_)});
          break;
        case Tag::root:
          if (argument > static_cast<uint64_t>(Root::runtime)) throw_corrupt("a root is of no known kind");
          visitor.root(static_cast<Root>(argument));
          break;
      }
    }
  }

 private:
  std::string_view rest() const { return chunk_.substr(input_->CurrentPosition()); }

  uint64_t number() {
    uint64_t value = 0;
    if (!input_->ReadVarint64(&value)) throw_corrupt("a number does not end");
    return value;
  }

  Edge edge(uint64_t argument) {
    const uint64_t step = number();
    return {.place = place_ += argument >> 2,
            .target = target_ += step >> 1 ^ (0 - (step & 1)),
            .borrowed = (argument & 1) != 0,
            .window = static_cast<uint8_t>((argument & 2) != 0 ? number() : 0)};
  }

  std::string_view text() {
    const uint64_t size = number();
    const std::string_view result = rest().substr(0, size);
    if (size > kMaxText || !input_->Skip(static_cast<int>(size))) throw_corrupt("a name is too long");
    return result;
  }

  std::span<const uint64_t> list(std::span<uint64_t> room) {
    const uint64_t count = number();
    if (count > room.size()) throw_corrupt("a stack is too deep");
    for (uint64_t& frame : room.first(count)) frame = number();
    return room.first(count);
  }

  // Valid during decode().
  std::string_view chunk_;
  google::protobuf::io::CodedInputStream* input_ = nullptr;

  uint64_t objects_ = 0;
  uint32_t type_ = 0;
  uint64_t size_ = 0;
  uint64_t place_ = 0;
  uint64_t target_ = 0;
  std::array<uint64_t, kMaxFrames> frames_{};
  std::array<uint64_t, kMaxFrames> bottoms_{};
};

}  // namespace tern::proto::snapshot
