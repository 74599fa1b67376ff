// From a graph to the counts by type, by root and by group of goroutines.
#include <map>
#include <tuple>

#include "graph/dominator_tree.h"
#include "graph/survey.h"
#include "sorting.h"
#include "tern/analysis/heap_graph.h"
#include "tern/analysis/size_row.h"

namespace tern::analysis {
namespace {

constexpr int kMaxIds = 5;

// Also sets `survey.outermost`.
void count_roots(Survey& survey, v1::HeapReport& report) {
  const Graph& graph = survey.graph;
  const DominatorTree tree(survey.dominators.immediate);
  std::vector<bool> is_top(graph.nodes());
  for (const Node top : survey.reach.tops) is_top[top] = true;
  survey.outermost.resize(graph.objects());
  std::vector<uint32_t> open(survey.names.types().size());
  std::map<std::pair<v1::RootKind, std::string>, v1::HeapReport::Root*> rows;
  for (Node top = 0; top < graph.nodes(); ++top) {
    if (survey.dominators.immediate[top] != Dominators::kShared) continue;
    uint64_t objects = 0;
    const auto enter = [&](Node node) {
      if (!graph.is_object(node)) return;
      survey.outermost[node] = open[survey.names.type_of(node)]++ == 0;
      ++objects;
    };
    tree.walk(top, enter, [&](Node node) {
      if (graph.is_object(node)) --open[survey.names.type_of(node)];
    });
    if (!is_top[top] || objects == 0) continue;
    const Names::Root root = survey.names.root(top);
    v1::HeapReport::Root*& row = rows[{root.kind, root.name}];
    if (row == nullptr) row = report.add_roots();
    row->set_kind(root.kind);
    row->set_name(root.name);
    row->set_retained_bytes(row->retained_bytes() + survey.dominators.retained[top]);
    row->set_retained_objects(row->retained_objects() + objects);
  }
  sort_down(*report.mutable_roots(), [](const auto& root) { return root.retained_bytes(); });
}

void count_types(const Survey& survey, v1::HeapReport& report) {
  const Graph& graph = survey.graph;
  std::vector<v1::HeapReport::Type> types(survey.names.types().size());
  std::vector<uint64_t> by_shape(graph.shapes.size());
  for (Node object = 0; object < graph.objects(); ++object) {
    if (!survey.is_live(object)) {
      report.set_garbage_bytes(report.garbage_bytes() + graph.size(object));
      continue;
    }
    ++by_shape[graph.shape_of[object]];
    v1::HeapReport::Type& type = types[survey.names.type_of(object)];
    type.set_count(type.count() + 1);
    type.set_bytes(type.bytes() + graph.size(object));
    if (survey.outermost[object]) type.set_retained_bytes(type.retained_bytes() + survey.dominators.retained[object]);
  }
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i].count() == 0) continue;
    types[i].set_name(survey.names.types()[i].name);
    report.set_objects(report.objects() + types[i].count());
    report.set_bytes(report.bytes() + types[i].bytes());
    *report.add_types() = types[i];
  }

  std::map<uint64_t, v1::HeapReport::SizeClass> classes;
  for (size_t i = 0; i < by_shape.size(); ++i) {
    const auto [type, size, is_malloc] = graph.shapes[i];
    if (by_shape[i] == 0 || is_malloc) continue;
    const uint64_t rounded = size_row_of(size);
    v1::HeapReport::SizeClass& row = classes[rounded];
    row.set_size(rounded);
    row.set_objects(row.objects() + by_shape[i]);
    row.set_bytes(row.bytes() + by_shape[i] * size);
  }
  for (const auto& [size, row] : classes) *report.add_size_classes() = row;
}

void group_goroutines(const Survey& survey, v1::GoroutineReport& report) {
  const Graph& graph = survey.graph;
  std::map<std::tuple<uint64_t, uint32_t, uint32_t, uint32_t>, v1::GoroutineReport::Group*> groups;
  for (const bool leaked : {true, false}) {
    for (size_t i = 0; i < graph.goroutines.size(); ++i) {
      const Graph::Goroutine& goroutine = graph.goroutines[i];
      if (goroutine.is_runtime || survey.reach.leaked[i] != leaked) continue;
      v1::GoroutineReport::Group*& group =
          groups[{goroutine.spawn_site, goroutine.name, goroutine.status, goroutine.stack}];
      if (group == nullptr) {
        group = report.add_groups();
        *group->mutable_spawn_site() = survey.names.line({&goroutine.spawn_site, 1});
        group->set_name(graph.texts[goroutine.name]);
        group->set_status(graph.texts[goroutine.status]);
        for (const v1::SourceLine& line : survey.names.lines(graph.stacks[goroutine.stack])) *group->add_stack() = line;
      }
      group->set_count(group->count() + 1);
      group->set_leaked(group->leaked() + (leaked ? 1 : 0));
      group->set_longest_wait_ns(std::max(group->longest_wait_ns(), static_cast<int64_t>(goroutine.waited_ns)));
      group->set_stack_bytes(group->stack_bytes() + goroutine.stack_bytes);
      group->set_retained_bytes(group->retained_bytes() + survey.dominators.retained[graph.objects() + i]);
      if (group->ids_size() < kMaxIds) group->add_ids(goroutine.id);
      report.set_count(report.count() + 1);
      report.set_leaked(report.leaked() + (leaked ? 1 : 0));
    }
  }
  if (report.leaked() != 0) {
    report.add_notes(
        "a goroutine is taken for leaked if no pointer to what it waits on is found; one that is encoded, held by the "
        "kernel, or only in a register of a thread that is in blocking() or has not used Tern, is not seen");
  }
  sort_down(*report.mutable_groups(),
            [](const auto& group) { return std::tuple(group.leaked(), group.count(), group.retained_bytes()); });
}

void describe(const v1::SnapshotInfo& info, v1::HeapAnalysis& analysis) {
  *analysis.mutable_sample() = info.sample();
  *analysis.mutable_goroutines()->mutable_process() = info.process();
  *analysis.mutable_goroutines()->mutable_notes() = info.notes();
  v1::HeapReport& report = *analysis.mutable_heap();
  *report.mutable_process() = info.process();
  *report.mutable_notes() = info.notes();
  report.set_unix_ns(info.sample().unix_ns());
  if (!info.has_malloc()) {
    report.add_notes(
        "the service does not link tern::malloc, so its malloc blocks are not shown, nor who holds a Ptr in one");
  }
}

}  // namespace

v1::HeapAnalysis analyse(Snapshot snapshot, const Stages& stages) {
  const auto begin = [&](const char* stage) {
    if (stages) stages(stage);
  };
  v1::HeapAnalysis analysis;
  describe(snapshot.info, analysis);
  const Names names(snapshot);
  begin("2 of 5: finding what is alive");
  Reach reach = find_reach(snapshot.graph, names.destructors_by_shape());
  begin("3 of 5: finding what retains what");
  Dominators dominators = find_dominators(snapshot.graph, reach.tops);
  Survey survey{snapshot.graph, names, std::move(reach), std::move(dominators)};
  begin("4 of 5: counting");
  count_roots(survey, *analysis.mutable_heap());
  count_types(survey, *analysis.mutable_heap());
  group_goroutines(survey, *analysis.mutable_goroutines());
  begin("5 of 5: merging paths");
  trace_paths(survey, analysis);
  attribute_sites(survey, analysis);
  sort_down(*analysis.mutable_heap()->mutable_types(),
            [](const auto& type) { return std::pair(type.retained_bytes(), type.bytes()); });
  find_faults(survey, analysis);
  return analysis;
}

}  // namespace tern::analysis
