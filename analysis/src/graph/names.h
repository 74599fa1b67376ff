// What a snapshot's types, roots, frames and edges are called.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/builder.h"
#include "spelling.h"
#include "tern/analysis/heap_graph.h"

namespace tern::analysis {

inline constexpr std::string_view kLostBlocksName = "malloc blocks that nothing reaches";
inline constexpr std::string_view kInClosure = "in its closure";
// In an edge, between a function and its variable.
inline constexpr std::string_view kLocal = ", local ";

class Names {
 public:
  struct Type {
    std::string name;
    bool is_anonymous;
    support::Storage storage;
  };
  struct Root {
    v1::RootKind kind;
    std::string name;
    bool is_programs;  // Not a global of the C library's or of Tern's, where a pointer is more likely left over.
    bool in_library = false;
  };

  explicit Names(const Snapshot& snapshot);

  // Lanes with one name are one type.
  const std::vector<Type>& types() const { return types_; }
  uint32_t type_of(Node object) const { return type_by_shape_[graph_.shape_of[object]]; }
  const std::string& type_name(Node object) const { return types_[type_of(object)].name; }
  const std::vector<bool>& destructors_by_shape() const { return destructors_; }

  // Of a root or an orphan.
  Root root(Node top) const;

  // Null without debug information.
  const v1::SnapshotInfo::Member* member(Node source, uint16_t place) const;
  // Fills in the edge's part of a step.
  void describe_edge(Node source, uint16_t place, v1::PathStep& step) const;
  // Whether the word is on a stack or in unmanaged memory, and is not known to belong to a variable that owns.
  bool may_be_stale(Node source, uint16_t place) const;

  // The program's functions at these addresses, innermost first.
  std::vector<v1::SourceLine> lines(std::span<const uint64_t> addresses) const;
  // The first of those that is not the standard library's.
  v1::SourceLine line(std::span<const uint64_t> addresses) const;
  // What an allocation with this stack is blamed on.
  const std::string& site(uint32_t stack) const;

 private:
  // From the one that has the word outwards. Empty if that is not known.
  std::span<const uint64_t> frames_from(Node source, uint16_t place) const;
  bool is_in_closure(Node source, uint16_t place) const;
  const v1::SnapshotInfo::Module* module_at(uint64_t address) const;
  std::string show_address(uint64_t address) const;

  const Graph& graph_;
  const v1::SnapshotInfo& info_;
  std::vector<Type> types_;
  std::vector<uint32_t> type_by_shape_;
  std::vector<bool> destructors_;
  std::map<uint64_t, const v1::SnapshotInfo::Module*> modules_;
  std::unordered_map<uint64_t, const v1::SnapshotInfo::Code*> code_;
  std::unordered_map<uint64_t, const v1::SnapshotInfo::Global*> globals_;
  std::map<std::pair<uint32_t, uint64_t>, const v1::SnapshotInfo::Member*> members_;
  std::map<std::pair<uint64_t, uint64_t>, const v1::SnapshotInfo::Member*> locals_;
  mutable std::unordered_map<uint32_t, std::string> sites_;
};

}  // namespace tern::analysis
