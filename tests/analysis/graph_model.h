// Heap graphs that are made up, and their snapshots.
#pragma once

#include <array>
#include <random>
#include <string>
#include <vector>

#include "graph/builder.h"

namespace tern::analysis {

namespace records = proto::snapshot;
using Chunks = std::vector<std::pair<records::ChunkKind, std::string>>;

inline constexpr uint32_t kMalloc = 0, kPlain = 1, kOwner = 2, kOther = 3, kNode = 4, kArray = 5;
inline const char* const kTypeNames[] = {
    "malloc block",
    "Plain",
    "Owner",
    "Other",
    "NodeBlock<std::__detail::_Hash_node<std::pair<const int, tern::Ptr<Other> >, false> >",
    "ArrayOfPointers"};

// Goroutines are numbered after the objects. Each global has one edge.
struct Model {
  struct Node {
    uint32_t type = kPlain;
    uint64_t size = 16;
    std::vector<uint32_t> edges{};
    std::vector<uint32_t> borrowed{};
    bool needs_peer = false;
    const char* name = "";
    bool owns = false;  // Its edges are a container's links.
  };
  struct Sample {
    uint32_t object;
    uint64_t code;
    double weight;
  };

  Chunks encode() const {
    Chunks chunks;
    records::Encoder out([&](records::ChunkKind kind, std::string_view bytes) { chunks.emplace_back(kind, bytes); });
    const auto add_edges = [&](const Node& node) {
      uint64_t place = 0;
      for (const uint32_t target : node.edges)
        out.edge({place++, target, false, node.owns ? records::Edge::kOwns : uint8_t{0}});
      for (const uint32_t target : node.borrowed) out.edge({place++, target, true});
    };
    for (const Node& node : objects) {
      out.object(node.type, node.size);
      add_edges(node);
    }
    for (const Sample& sample : samples) out.site(sample.object, {&sample.code, 1}, sample.weight);
    for (uint64_t id = 0; id < goroutines.size(); ++id) {
      out.goroutine({id, 0x100 + id, 0, 64, false, goroutines[id].needs_peer, "chan send", goroutines[id].name, {}});
      if (const std::array<uint64_t, 2> places{1, 4}; has_program) out.layout(places, places);
      add_edges(goroutines[id]);
    }
    v1::SnapshotInfo info;
    if (has_program) info.add_modules()->set_end(0x100);
    out.root(records::Root::globals);
    for (uint64_t i = 0; i < globals.size(); ++i) {
      out.edge({i + 1, globals[i], false});
      info.add_globals()->set_address(8 * (i + 1));
      info.mutable_globals()->rbegin()->set_name("global" + std::to_string(i));
    }
    out.finish();
    for (const uint32_t id : {kPlain, kOwner, kOther, kNode, kArray}) {
      v1::SnapshotInfo::Type& type = *info.add_types();
      type.set_id(id);
      type.set_name(kTypeNames[id]);
      type.set_has_destructor(id == kOwner);
    }
    chunks.emplace_back(records::ChunkKind::info, info.SerializeAsString());
    return chunks;
  }

  Snapshot build(uint64_t max_bytes = UINT64_MAX) const {
    SnapshotBuilder builder(max_bytes);
    for (const auto& [kind, bytes] : encode()) builder.add(kind, bytes);
    return std::move(builder).finish();
  }

  // The naive reference.
  std::vector<bool> reached_without(uint32_t removed) const {
    std::vector<bool> seen(objects.size());
    for (std::vector<uint32_t> pending = globals; !pending.empty();) {
      const uint32_t node = pending.back();
      pending.pop_back();
      if (node == removed || seen[node]) continue;
      seen[node] = true;
      pending.insert(pending.end(), objects[node].edges.begin(), objects[node].edges.end());
    }
    return seen;
  }

  std::vector<Node> objects;
  std::vector<uint32_t> globals{};
  std::vector<Node> goroutines{};
  std::vector<Sample> samples{};
  bool has_program = false;  // The globals are in it, and goroutines have frames.
};

inline Model random_model(std::mt19937& random, uint32_t lowest_type) {
  Model model{.objects = std::vector<Model::Node>(1 + random() % 60)};
  const auto any = [&] { return static_cast<uint32_t>(random() % model.objects.size()); };
  for (uint32_t i = 0; i < model.objects.size(); ++i) {
    model.objects[i] = {.type = static_cast<uint32_t>(lowest_type + random() % (4 - lowest_type)),
                        .size = 16 + random() % 1000};
    if (i + 1 < model.objects.size() && random() % 4 != 0) model.objects[i].edges.push_back(i + 1);
  }
  for (size_t n = random() % (2 * model.objects.size()); n > 0; --n) model.objects[any()].edges.push_back(any());
  for (size_t n = random() % 5; n > 0; --n) model.objects[any()].borrowed.push_back(any());
  for (size_t n = 1 + random() % 3; n > 0; --n) model.globals.push_back(any());
  return model;
}

}  // namespace tern::analysis
