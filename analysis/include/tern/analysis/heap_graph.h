// The analyses of the heap's graph. Those that can fail throw support::Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tern/proto/snapshot_file.h"
#include "tern/v1/snapshot.pb.h"

namespace tern::analysis {

struct Snapshot;

// Hears the name of each stage of the work as it starts. It may throw, to give up.
using Stages = std::function<void(const char* stage)>;

// Hands over each chunk of a snapshot but the end.
using ChunkReader = std::function<void(const proto::ChunkReceiver& receive)>;

// Whether the file starts as a snapshot does.
bool is_snapshot_file(const std::string& path);

// These take seconds on a large heap. The result is small.
v1::HeapAnalysis analyse_file(const std::string& path, const Stages& stages = {});
v1::HeapAnalysis analyse_chunks(const ChunkReader& read, const Stages& stages = {});
v1::HeapAnalysis analyse(Snapshot snapshot, const Stages& stages = {});

// The rest are quick.

// `type` is a type's name, or a part of only one.
v1::WhyReport why(const v1::HeapAnalysis& analysis, const std::string& type, size_t max_paths = 10);
v1::HeapDiff diff(const v1::HeapAnalysis& before, const v1::HeapAnalysis& after);
v1::GoroutineReport goroutine_growth(const v1::HeapAnalysis& before, const v1::HeapAnalysis& after);

// Of one run: its process, and the samples that were taken with the snapshots.
v1::History history_of(std::span<const v1::HeapAnalysis> oldest_first);

inline constexpr size_t kMinSnapshotsForGrowth = 3;
// Those of the last analysis and, if there are enough, what grew from each to the next.
std::vector<v1::Finding> heap_findings(std::span<const v1::HeapAnalysis> oldest_first);
std::vector<v1::Finding> heap_findings(const std::vector<const v1::HeapAnalysis*>& oldest_first);

// The way to one of the analysis's branches.
v1::HeapPath path_to(const v1::HeapAnalysis& analysis, uint32_t branch);
// On one line: "sessions -> array with Ptrs[] -> Session.user -> User".
std::string show_path(const v1::HeapPath& path);
// "f (file.cc:12)".
std::string show_line(const v1::SourceLine& line);
std::string goroutine_root_name(std::string_view name, const v1::SourceLine& spawn_site);

}  // namespace tern::analysis
