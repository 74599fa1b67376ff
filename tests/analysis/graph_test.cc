// The analyses and the file format, on graphs that are made up.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "analysis/graph_model.h"
#include "graph/builder.h"
#include "graph/dominators.h"
#include "helpers/directory.h"
#include "tern/analysis/heap_graph.h"
#include "tern/proto/snapshot_file.h"

namespace tern::analysis {
namespace {

using testing::HasSubstr;

std::string kinds_of(const std::vector<v1::Finding>& findings) {
  std::string kinds;
  for (const v1::Finding& finding : findings) kinds += v1::Finding::Kind_Name(finding.kind()) + ' ';
  return kinds;
}

std::string findings_in(const Model& model) {
  const v1::HeapAnalysis analysis = analyse(model.build());
  return kinds_of(heap_findings({&analysis, 1}));
}

TEST(HeapGraph, RetainedSizesEqualANaiveReference) {
  std::mt19937 random(1);
  for (int round = 0; round < 400; ++round) {
    const Model model = random_model(random, kPlain);
    const Snapshot snapshot = model.build();
    std::vector<Node> tops;
    for (Node root = snapshot.graph.objects(); root < snapshot.graph.nodes(); ++root) tops.push_back(root);
    const Dominators dominators = find_dominators(snapshot.graph, tops);

    const std::vector<bool> live = model.reached_without(kNoNode);
    std::map<std::string, std::vector<bool>> freed_by_type;
    for (uint32_t node = 0; node < live.size(); ++node) {
      const std::vector<bool> left = model.reached_without(node);
      std::vector<bool>& freed =
          freed_by_type.try_emplace(kTypeNames[model.objects[node].type], live.size()).first->second;
      uint64_t retained = 0;
      for (size_t i = 0; i < live.size(); ++i) {
        if (!live[i] || left[i]) continue;
        retained += model.objects[i].size;
        freed[i] = true;
      }
      ASSERT_EQ(dominators.retained[node], retained) << "round " << round << ", node " << node;
    }

    const v1::HeapAnalysis analysis = analyse(model.build());
    ASSERT_EQ(analysis.heap().objects(), std::ranges::count(live, true));
    for (const v1::HeapReport::Type& type : analysis.heap().types()) {
      uint64_t retained = 0;
      for (size_t i = 0; i < live.size(); ++i) retained += freed_by_type[type.name()][i] ? model.objects[i].size : 0;
      ASSERT_EQ(type.retained_bytes(), retained) << "round " << round;
      const v1::WhyReport report = why(analysis, type.name(), SIZE_MAX);
      uint64_t on_paths = 0;
      for (const v1::HeapPath& path : report.paths()) on_paths += path.steps().rbegin()->count();
      ASSERT_EQ(on_paths, type.count()) << "round " << round;
    }
  }
}

TEST(HeapGraph, MergesAListIntoOnePath) {
  Model model{
      .objects =
          {{kOwner, 32, {1}}, {kPlain, 16, {2}}, {kPlain, 16, {3}}, {kPlain, 16, {4}}, {kOther, 100}, {kOther, 7}},
      .globals = {0}};
  const v1::HeapAnalysis analysis = analyse(model.build());
  EXPECT_EQ(analysis.heap().garbage_bytes(), 7U);
  const v1::WhyReport report = why(analysis, " other ");
  ASSERT_EQ(report.paths_size(), 1);
  EXPECT_EQ(show_path(report.paths(0)), "global0+0 -> Owner+0 -> Plain+0 -> Other");
  EXPECT_TRUE(report.paths(0).steps(1).recursive());
  EXPECT_EQ(report.paths(0).steps(1).retained_bytes(), 148U);
  EXPECT_THAT([&] { why(analysis, "er"); }, testing::ThrowsMessage<support::Error>(HasSubstr("matches 2 types")));
  EXPECT_THAT([&] { why(analysis, "Absent"); }, testing::ThrowsMessage<support::Error>(HasSubstr("no live object")));
}

TEST(HeapGraph, MergesTheNodesOfAContainerHoweverTheyAreReached) {
  // The owner points at the buckets and at the first node. The buckets lead to the second, and that to the third.
  const Model model{.objects = {{kOwner, 64, {1, 2}},
                                {kArray, 128, {3}},
                                {kNode, 48, {5}},
                                {kNode, 48, {4, 6}},
                                {kNode, 48, {7}},
                                {kOther},
                                {kOther},
                                {kOther}},
                    .globals = {0}};
  const v1::WhyReport report = why(analyse(model.build()), "Othe");
  ASSERT_EQ(report.paths_size(), 1);
  EXPECT_EQ(show_path(report.paths(0)),
            "global0+0 -> Owner -> node of std::unordered_map<int, tern::Ptr<Other>>[] -> Other");
  EXPECT_EQ(report.paths(0).steps(1).count(), 3U);
}

TEST(HeapGraph, WhatSeveralGoroutinesReachGoesToMainOrElseTheOldest) {
  const auto holder = [](const char* name) {
    // The older one reaches it by a longer way.
    const Model model{
        {{kOwner, 16, {1}}, {kOther}}, {}, {{}, {.edges = {0}, .name = "older"}, {.edges = {1}, .name = name}}};
    return why(analyse(model.build()), "Other").paths(0).root();
  };
  EXPECT_THAT(holder("writer"), HasSubstr("older"));
  EXPECT_THAT(holder("main"), HasSubstr("main"));
}

TEST(HeapGraph, TellsLostBlocksAndCyclesFromWhatWillBeFreed) {
  constexpr uint64_t kLarge = 1 << 20;
  EXPECT_EQ(findings_in({{{kMalloc, kLarge}}}), "UNREACHABLE_MALLOC ");
  EXPECT_EQ(findings_in({{{kOwner, 16, {1}}, {kMalloc, kLarge, {2}}, {kPlain}}}), "") << "a destructor frees it";
  EXPECT_EQ(findings_in({{{kPlain, 16, {1}}, {kMalloc, kLarge}}}), "UNREACHABLE_MALLOC ") << "no destructor does";
  EXPECT_EQ(findings_in({{{kPlain, 16, {}, {1}}, {kMalloc, kLarge}}, {0}}), "") << "a doubtful pointer is enough";
  const Model cycle{{{kMalloc, 48, {1}}, {kOwner, 64, {0}}}};
  EXPECT_EQ(findings_in(cycle), "STD_CONTAINER_CYCLE ");
  EXPECT_EQ(analyse(cycle.build()).findings(0).member(), "Owner+0");
  EXPECT_EQ(findings_in({cycle.objects, {1}}), "") << "it is in use";
}

TEST(HeapGraph, TellsAStaleWordFromAGoroutinesOwnList) {
  constexpr uint32_t kLength = 2000;
  Model list{{}, {}, {{.edges = {0}}}};
  for (uint32_t i = 1; i < kLength; ++i) list.objects.push_back({kPlain, 1024, {i}});
  list.objects.push_back({kPlain, 1024});
  EXPECT_EQ(findings_in(list), "");
  EXPECT_EQ(findings_in({list.objects, {kLength - 10}, list.goroutines}), "STALE_STACK_WORD ");
  EXPECT_EQ(findings_in({list.objects, {10}, list.goroutines}), "") << "it is nearly all in use";
}

TEST(HeapGraph, AGoroutineHasLeakedOnlyIfNothingThatCanRunLeadsToIt) {
  const auto leaked = [](const Model& model) { return analyse(model.build()).goroutines().leaked(); };
  const Model::Node sleeper{.edges = {0}, .needs_peer = true};
  const Model::Node channel{.borrowed = {2}};
  EXPECT_EQ(leaked({{channel, {}}, {}, {sleeper}}), 1U);
  EXPECT_EQ(leaked({{channel, {}}, {}, {sleeper, sleeper}}), 2U);
  EXPECT_EQ(leaked({{channel, {}}, {0}, {sleeper}}), 0U);
  EXPECT_EQ(leaked({{channel, {}}, {}, {sleeper, {.edges = {0}}}}), 0U);
  EXPECT_EQ(leaked({{channel, {kMalloc, 16, {}, {0}}}, {}, {sleeper}}), 0U);
  EXPECT_EQ(leaked({{channel, {kOwner, 16, {0}}}, {}, {sleeper}}), 0U) << "a destructor may close it";
  EXPECT_EQ(leaked({{channel, {kPlain, 16, {0}}}, {}, {sleeper}}), 1U) << "garbage cannot";
}

TEST(HeapGraph, ReportsOnlySteadyGrowth) {
  const auto series = [](std::initializer_list<uint32_t> lengths) {
    std::vector<v1::HeapAnalysis> analyses;
    for (const uint32_t length : lengths) {
      Model model{std::vector<Model::Node>(length, {kPlain, 100'000}), {0}};
      for (uint32_t i = 1; i < length; ++i) model.objects[i - 1].edges = {i};
      analyses.push_back(analyse(model.build()));
    }
    return analyses;
  };
  EXPECT_EQ(kinds_of(heap_findings(series({1, 5, 9}))), "GROWING_TYPE ");
  EXPECT_EQ(kinds_of(heap_findings(series({1, 9, 9}))), "");
  EXPECT_EQ(kinds_of(heap_findings(series({1, 9}))), "");
  const std::vector<v1::HeapAnalysis> two = series({2, 5});
  const v1::HeapDiff grown = diff(two[0], two[1]);
  ASSERT_EQ(grown.types_size(), 1);
  EXPECT_EQ(grown.types(0).bytes_growth(), 300'000);
  EXPECT_EQ(grown.types(0).holder().root(), "global0");
  EXPECT_EQ(diff(two[1], two[0]).roots(0).count_growth(), -3);
}

// Each path of the type, as "COUNT: PATH".
std::vector<std::string> paths_to(const v1::HeapAnalysis& analysis, const std::string& type) {
  std::vector<std::string> paths;
  for (const v1::WhyReport report = why(analysis, type); const v1::HeapPath& path : report.paths())
    paths.push_back(std::to_string(path.steps().rbegin()->count()) + ": " + show_path(path));
  return paths;
}

TEST(Paths, ADoubtfulWordDoesNotWinOverALongerSurePath) {
  const Model model{.objects = {{kPlain, 16, {}, {1}},
                                {kMalloc, 16, {4}},
                                {kOwner, 16, {3}},
                                {kPlain, 16, {5}},
                                {kOther},
                                {kArray, 16, {6}},
                                {kOwner, 16, {4}}},
                    .globals = {0, 2}};
  EXPECT_THAT(paths_to(analyse(model.build()), "Other"), testing::ElementsAre(testing::StartsWith("1: global1")));
}

TEST(Paths, ALeftoverPointerToANodeDoesNotTakeItsContainer) {
  // A global's block points at one of three nodes, which point at each other. A goroutine has their header.
  Model model{.objects = {{kMalloc, 16, {2}}, {kMalloc, 48, {2, 3}}, {kMalloc, 48, {1}}, {kMalloc, 48, {1}}},
              .globals = {0},
              .goroutines = {{.edges = {1}, .name = "main"}},
              .has_program = true};
  EXPECT_THAT(paths_to(analyse(model.build()), "malloc"), testing::ElementsAre(testing::StartsWith("4: global0")));
  model.objects[1].owns = model.goroutines[0].owns = true;
  EXPECT_THAT(paths_to(analyse(model.build()), "malloc"),
              testing::ElementsAre(
                  testing::AllOf(testing::StartsWith("3: goroutine \"main\""), testing::Not(HasSubstr("stale"))),
                  testing::StartsWith("1: global0")));
}

TEST(Sites, UnsampledBlocksAreSharedOutByWeightAndRankedByBytes) {
  Model model{.objects = {{kArray}, {kMalloc, 1 << 20}}, .globals = {0, 1}};
  for (uint32_t i = 2; i < 1002; ++i) {
    model.objects.push_back({kMalloc, 64});
    model.objects[0].edges.push_back(i);
  }
  model.samples = {{1, 0xa, 1}, {2, 0xb, 750}, {3, 0xc, 125}, {4, 0xc, 125}};
  const v1::HeapAnalysis analysis = analyse(model.build());
  EXPECT_EQ(why(analysis, "malloc").type().site(), "0xa");
  EXPECT_EQ(why(analysis, "malloc").type().count(), 1001U);
  EXPECT_NEAR(static_cast<double>(why(analysis, "0xb").type().count()), 750, 5);
  EXPECT_EQ(why(analysis, "0xb").type().count() + why(analysis, "0xc").type().count(), 1000U);
  EXPECT_THAT(paths_to(analysis, "0xc"), testing::ElementsAre(HasSubstr("[] -> malloc block from 0xc")));
}

class SnapshotFile : public testing::Test {
 protected:
  SnapshotFile() {
    proto::SnapshotWriter writer(path_);
    for (const auto& [kind, bytes] : model_.encode()) writer.add(kind, bytes);
    writer.finish();
    whole_ = test::contents(path_);
  }

  // The error, or else the chunks.
  static std::string read(std::string bytes) try {
    const proto::File file(fmemopen(bytes.data(), bytes.size(), "r"), std::fclose);
    std::string all = "chunks: ";
    proto::read_snapshot(file.get(), [&](records::ChunkKind /*kind*/, std::string_view chunk) { all += chunk; });
    return all;
  } catch (const support::Error& error) {
    return error.what();
  }

  const Model model_{{{kOwner, 32, {1}}, {kMalloc, 48, {2}}, {}}, {0}};
  const test::TemporaryDirectory directory_;
  const std::string path_ = directory_ / "snapshot";
  std::string whole_;
};

TEST_F(SnapshotFile, IsPrivateAndReadsBack) {
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(path_).permissions(), perms::owner_read | perms::owner_write);
  std::string expected = "chunks: ";
  for (const auto& [kind, bytes] : model_.encode()) expected += bytes;
  EXPECT_EQ(read(whole_), expected);
}

TEST_F(SnapshotFile, EveryCutAndEveryDamagedByteIsNoticed) {
  for (size_t size = 1; size < whole_.size(); ++size) {
    EXPECT_THAT(read(whole_.substr(0, size)), HasSubstr(size < 8 ? "not a snapshot" : "truncated")) << size;
  }
  for (size_t at = 0; at < whole_.size(); ++at) {
    std::string damaged = whole_;
    damaged[at] ^= 0x55;
    EXPECT_THAT(read(damaged), testing::Not(testing::StartsWith("chunks: "))) << at;
  }
  EXPECT_THAT(read(whole_ + 'x'), HasSubstr("corrupt"));
}

TEST_F(SnapshotFile, RefusesANewerVersionAndTooLargeAGraph) {
  whole_[8] = 3;
  EXPECT_THAT(read(whole_), HasSubstr("use a newer tern"));
  EXPECT_THAT([&] { model_.build(100); }, testing::ThrowsMessage<support::Error>(HasSubstr("too large")));
  const Model dangling{{{kPlain, 16, {7}}}};
  EXPECT_THAT([&] { dangling.build(); }, testing::ThrowsMessage<support::Error>(HasSubstr("leads to no object")));
}

}  // namespace
}  // namespace tern::analysis
