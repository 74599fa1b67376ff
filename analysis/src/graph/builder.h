// Makes a graph of a snapshot's chunks, which are untrusted.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "tern/v1/snapshot.pb.h"

namespace tern::analysis {

struct Snapshot {
  Graph graph;
  v1::SnapshotInfo info;  // Its globals are in address order.
};

// Its methods throw support::Error.
class SnapshotBuilder {
 public:
  // Refuses a graph whose analysis would take more than about `max_bytes`.
  explicit SnapshotBuilder(uint64_t max_bytes) : bytes_left_(max_bytes) {}

  void add(proto::snapshot::ChunkKind kind, std::string_view bytes);
  Snapshot finish() &&;

 private:
  friend class proto::snapshot::Decoder;

  void objects(uint32_t type, uint64_t size, uint64_t count);
  void edge(const proto::snapshot::Edge& edge);
  void site(uint64_t object, std::span<const uint64_t> frames, double weight);
  void layout(std::span<const uint64_t> frames, std::span<const uint64_t> bottoms);
  void goroutine(const proto::snapshot::Goroutine& goroutine);
  void root(proto::snapshot::Root kind);

  void charge(uint64_t bytes);
  void add_node();
  void add_globals();
  uint32_t intern(std::string_view text);
  uint32_t intern(std::span<const uint64_t> frames);
  uint32_t intern(Graph::Layout layout);

  Snapshot snapshot_;
  Graph& graph_ = snapshot_.graph;
  proto::snapshot::Decoder decoder_;
  uint64_t bytes_left_;
  bool in_globals_ = false;
  std::vector<proto::snapshot::Edge> global_edges_;  // Until the symbols say which global each belongs to.
  std::map<std::pair<uint32_t, uint64_t>, uint32_t> shapes_;
  std::map<std::string, uint32_t, std::less<>> texts_;
  std::map<std::vector<uint64_t>, uint32_t> stacks_;
  std::map<Graph::Layout, uint32_t> layouts_;
};

}  // namespace tern::analysis
