#include "graph/builder.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "tern/support/text.h"

namespace tern::analysis {
namespace {

namespace records = proto::snapshot;

// What the analysis takes for each, at its peak.
constexpr uint64_t kNodeCost = 40, kEdgeCost = 10, kRecordCost = 200, kInfoCostPerByte = 40;
constexpr size_t kMaxCount = UINT32_MAX - 2;

[[noreturn]] void throw_too_large() {
  throw support::Error(
      "the snapshot is too large for the memory that is free here, or has more than four billion objects or edges");
}

}  // namespace

void SnapshotBuilder::charge(uint64_t bytes) {
  if (bytes > bytes_left_) throw_too_large();
  bytes_left_ -= bytes;
}

void SnapshotBuilder::add(records::ChunkKind kind, std::string_view bytes) {
  if (kind == records::ChunkKind::objects || kind == records::ChunkKind::roots) decoder_.decode(bytes, *this);
  if (kind != records::ChunkKind::info) return;
  charge(bytes.size() * kInfoCostPerByte);
  v1::SnapshotInfo part;
  if (!part.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    records::throw_corrupt("its description cannot be read");
  snapshot_.info.MergeFrom(part);
}

void SnapshotBuilder::add_node() {
  charge(kNodeCost);
  if (graph_.first_edge.size() == kMaxCount) throw_too_large();
  graph_.first_edge.push_back(static_cast<uint32_t>(graph_.targets.size()));
}

void SnapshotBuilder::objects(uint32_t type, uint64_t size, uint64_t count) {
  if (graph_.first_edge.size() != graph_.objects() || in_globals_)
    records::throw_corrupt("an object follows the roots");
  uint32_t shape = graph_.shape_of.empty() ? 0 : graph_.shape_of.back();
  if (graph_.shapes.empty() || graph_.shapes[shape].type != type || graph_.shapes[shape].size != size) {
    const auto [entry, is_new] = shapes_.try_emplace({type, size}, graph_.shapes.size());
    if (is_new) {
      charge(kRecordCost);
      graph_.shapes.push_back({type, size, type == records::kMallocType});
    }
    shape = entry->second;
  }
  for (; count > 0; --count) {
    add_node();
    graph_.shape_of.push_back(shape);
  }
}

void SnapshotBuilder::edge(const records::Edge& edge) {
  const bool owns = edge.window == records::Edge::kOwns || edge.window == records::Edge::kOwnsChain;
  const bool is_end = edge.window == records::Edge::kEndOfVector;
  const bool is_window = edge.window != 0 && !owns && !is_end;
  charge(in_globals_ || is_window || edge.window == records::Edge::kOwnsChain ? kNodeCost : kEdgeCost);
  if (in_globals_) return global_edges_.push_back(edge);
  if (graph_.first_edge.empty() || edge.target >= kMaxCount)
    records::throw_corrupt("an edge has no source or no target");
  if (graph_.targets.size() == kMaxCount) throw_too_large();
  if (edge.window == records::Edge::kOwnsChain && !edge.borrowed)
    graph_.chains.push_back(static_cast<Node>(edge.target));
  if (is_window) {
    graph_.windows.push_back(
        {static_cast<Node>(graph_.first_edge.size() - 1), static_cast<uint32_t>(graph_.targets.size()), edge.window});
  }
  graph_.targets.push_back(static_cast<Node>(edge.target));
  graph_.places.push_back(static_cast<uint16_t>(std::min<uint64_t>(edge.place, Graph::kFarPlace)));
  graph_.borrowed.push_back(edge.borrowed);
  graph_.owning.push_back(owns && !edge.borrowed);
  graph_.ends_vector.push_back(is_end);
}

void SnapshotBuilder::site(uint64_t object, std::span<const uint64_t> frames, double weight) {
  if (object >= graph_.objects()) records::throw_corrupt("an allocation site has no object");
  charge(kNodeCost);
  // Version 1 has no weights, and was nearly always sampled at Go's rate.
  constexpr double kUsualRate = 512 << 10;
  const auto size = static_cast<double>(std::max<uint64_t>(graph_.size(static_cast<Node>(object)), 1));
  if (weight == 0) weight = -1 / std::expm1(-size / kUsualRate);
  graph_.sites.push_back({static_cast<Node>(object), intern(frames), std::max(weight, 1.0)});
}

void SnapshotBuilder::layout(std::span<const uint64_t> frames, std::span<const uint64_t> bottoms) {
  const bool of_goroutine = graph_.other_roots.empty();
  if (in_globals_ ||
      (of_goroutine ? graph_.goroutines.empty() : graph_.other_roots.back().kind != records::Root::thread))
    records::throw_corrupt("a stack's layout has no stack");
  const uint32_t stack = of_goroutine && frames.empty() ? graph_.goroutines.back().stack : intern(frames);
  (of_goroutine ? graph_.goroutines.back().layout : graph_.other_roots.back().layout) =
      intern(Graph::Layout{stack, {bottoms.begin(), bottoms.end()}});
}

void SnapshotBuilder::goroutine(const records::Goroutine& goroutine) {
  if (!graph_.other_roots.empty() || in_globals_) records::throw_corrupt("a goroutine follows the other roots");
  charge(kRecordCost);
  add_node();
  const uint32_t stack = intern(goroutine.frames);
  graph_.goroutines.push_back({goroutine.id, goroutine.spawn_site, goroutine.waited_ns, goroutine.stack_bytes,
                               intern(goroutine.status), intern(goroutine.name), stack, goroutine.is_runtime,
                               goroutine.needs_peer, intern(Graph::Layout{stack, {}})});
}

void SnapshotBuilder::root(records::Root kind) {
  in_globals_ = kind == records::Root::globals;
  if (in_globals_) return;
  charge(kRecordCost);
  add_node();
  graph_.other_roots.push_back({kind});
}

uint32_t SnapshotBuilder::intern(std::string_view text) {
  const auto [entry, is_new] = texts_.try_emplace(std::string(text), graph_.texts.size());
  if (is_new) {
    charge(kRecordCost);
    graph_.texts.push_back(support::valid_utf8(text));
  }
  return entry->second;
}

uint32_t SnapshotBuilder::intern(std::span<const uint64_t> frames) {
  const auto [entry, is_new] = stacks_.try_emplace({frames.begin(), frames.end()}, graph_.stacks.size());
  if (is_new) {
    charge(kRecordCost + 2 * frames.size_bytes());
    graph_.stacks.push_back(entry->first);
  }
  return entry->second;
}

uint32_t SnapshotBuilder::intern(Graph::Layout layout) {
  const auto [entry, is_new] = layouts_.try_emplace(std::move(layout), graph_.layouts.size());
  if (is_new) {
    charge(kRecordCost + 2 * entry->first.bottoms.size() * sizeof(uint64_t));
    graph_.layouts.push_back(entry->first);
  }
  return entry->second;
}

// A node for each symbol. Where there is none, each word is a global by itself.
void SnapshotBuilder::add_globals() {
  auto& globals = *snapshot_.info.mutable_globals();
  std::sort(globals.pointer_begin(), globals.pointer_end(), [](const auto* a, const auto* b) {
    return std::pair(a->address(), !a->name().empty()) < std::pair(b->address(), !b->name().empty());
  });
  in_globals_ = false;
  std::optional<uint64_t> current;
  for (records::Edge word : global_edges_) {
    const uint64_t address = word.place * sizeof(uint64_t);
    const auto after = std::upper_bound(globals.begin(), globals.end(), address,
                                        [](uint64_t a, const auto& b) { return a < b.address(); });
    const uint64_t start = after != globals.begin() && !after[-1].name().empty() ? after[-1].address() : address;
    if (std::exchange(current, start) != start) {
      charge(kRecordCost);
      add_node();
      graph_.other_roots.push_back({records::Root::globals, start});
    }
    word.place = (address - start) / sizeof(uint64_t);
    edge(word);
  }
}

Snapshot SnapshotBuilder::finish() && {
  add_globals();
  std::set<uint32_t> classes;
  for (const v1::SnapshotInfo::Type& type : snapshot_.info.types()) {
    if (type.is_malloc()) classes.insert(type.id());
  }
  for (Graph::Shape& shape : graph_.shapes) shape.is_malloc = shape.is_malloc || classes.contains(shape.type);
  graph_.first_edge.push_back(static_cast<uint32_t>(graph_.targets.size()));
  const size_t goroutines_end = graph_.objects() + graph_.goroutines.size();
  for (size_t edge = 0; edge < graph_.targets.size(); ++edge) {
    const Node target = graph_.targets[edge];
    if (target >= (graph_.borrowed[edge] ? goroutines_end : graph_.objects()))
      records::throw_corrupt("an edge leads to no object");
  }
  return std::move(snapshot_);
}

}  // namespace tern::analysis
