#include "graph/names.h"

#include <algorithm>
#include <array>
#include <cinttypes>

#include "tern/support/frames.h"
#include "tern/support/text.h"

namespace tern::analysis {
namespace {

namespace records = proto::snapshot;

// Without names, the words of a large object would each make a path of their own.
constexpr uint64_t kLargestOffsetShown = 512;

// Version 1 has no `is_library`.
bool is_standard(const v1::SourceLine& line) {
  if (line.is_library()) return true;
  if (!line.file().empty()) return is_standard_header(line.file());
  return line.function().starts_with("std::") || line.function().starts_with("void std::");
}

// What the agent brings into a process.
bool is_terns_library(const std::string& file) {
  return std::ranges::any_of(std::array{"libtern_", "libgrpc", "libgpr.", "libabsl_", "libprotobuf.", "libupb"},
                             [&](const char* prefix) { return file.starts_with(prefix); });
}

}  // namespace

std::string show_line(const v1::SourceLine& line) { return show_place(line.function(), line.file(), line.line()); }

std::string goroutine_root_name(std::string_view name, const v1::SourceLine& spawn_site) {
  return "goroutine " + (name.empty() ? "" : '"' + std::string(name) + "\" ") + "started by " + show_line(spawn_site);
}

Names::Names(const Snapshot& snapshot) : graph_(snapshot.graph), info_(snapshot.info) {
  for (const auto& module : info_.modules()) modules_[module.start()] = &module;
  for (const auto& code : info_.code()) code_[code.address()] = &code;
  for (const auto& global : info_.globals()) globals_[global.address()] = &global;
  for (const auto& member : info_.members()) {
    (member.code() != 0 ? locals_[{member.code(), member.offset()}] : members_[{member.type(), member.offset()}]) =
        &member;
  }

  std::unordered_map<uint32_t, const v1::SnapshotInfo::Type*> lanes;
  for (const auto& type : info_.types()) lanes[type.id()] = &type;
  std::unordered_map<std::string, uint32_t> known;
  for (const Graph::Shape& shape : graph_.shapes) {
    const bool is_malloc = shape.type == records::kMallocType;
    if (!is_malloc && !lanes.contains(shape.type)) records::throw_corrupt("an object's type has no name");
    const std::string name = is_malloc ? std::string(kMallocName) : plain_type(lanes[shape.type]->name());
    const auto [entry, is_new] = known.try_emplace(name, types_.size());
    if (is_new) types_.push_back({name, is_anonymous_type(name), support::storage_of(name)});
    type_by_shape_.push_back(entry->second);
    destructors_.push_back(!shape.is_malloc && lanes[shape.type]->has_destructor());
  }
}

const v1::SnapshotInfo::Module* Names::module_at(uint64_t address) const {
  const auto after = modules_.upper_bound(address);
  return after != modules_.begin() && address < std::prev(after)->second->end() ? std::prev(after)->second : nullptr;
}

std::string Names::show_address(uint64_t address) const {
  const v1::SnapshotInfo::Module* const module = module_at(address);
  if (module == nullptr) return support::format("0x%" PRIx64, address);
  return support::valid_utf8(base_name(module->path())) + support::format("+0x%" PRIx64, address - module->bias());
}

Names::Root Names::root(Node top) const {
  if (graph_.is_malloc(top)) return {v1::ROOT_KIND_UNREACHED_MALLOC, std::string(kLostBlocksName), false};
  if (graph_.is_object(top))
    return {v1::ROOT_KIND_CYCLE, "a cycle of " + type_name(top) + " through malloc blocks", false};
  if (const Graph::Goroutine* const goroutine = graph_.goroutine(top)) {
    const std::string& name = graph_.texts[goroutine->name];
    return {v1::ROOT_KIND_GOROUTINE, goroutine_root_name(name, line({&goroutine->spawn_site, 1})), true};
  }
  const Graph::OtherRoot& other = *graph_.other_root(top);
  if (other.kind == records::Root::thread) return {v1::ROOT_KIND_THREAD, "the stacks of plain threads", true};
  if (other.kind == records::Root::runtime) return {v1::ROOT_KIND_RUNTIME, "timers and goroutines yet to start", false};
  if (other.kind == records::Root::unmanaged) {
    if (info_.process().preloaded())
      return {v1::ROOT_KIND_UNMANAGED, "the stacks of running threads, thread-locals and other mappings", false};
    return {v1::ROOT_KIND_UNMANAGED, info_.has_malloc() ? "thread-locals and other mappings" : "unmanaged memory",
            false};
  }
  const auto global = globals_.find(other.address);
  const bool is_named = global != globals_.end() && !global->second->name().empty();
  const std::string name = is_named ? plain_name(global->second->name()) : show_address(other.address);
  const v1::SnapshotInfo::Module* const module = module_at(other.address);
  const bool is_programs = module != nullptr && !name.starts_with("tern::") &&
                           !support::is_library_code({}, {}, module->path()) &&
                           !is_terns_library(base_name(module->path()));
  return {v1::ROOT_KIND_GLOBAL, name, is_programs, module != nullptr && module != &info_.modules(0)};
}

const v1::SnapshotInfo::Member* Names::member(Node source, uint16_t place) const {
  if (place == Graph::kFarPlace) return nullptr;
  if (graph_.layout_of(source) != Graph::kNoLayout) {
    const std::span bottoms = graph_.layouts[graph_.layout_of(source)].bottoms;
    const std::span frames = frames_from(source, place);
    if (bottoms.empty() || frames.empty()) return nullptr;
    const auto found =
        locals_.find({frames[0], (place - bottoms[records::frame_of(bottoms, place)]) * sizeof(uint64_t)});
    return found != locals_.end() ? found->second : nullptr;
  }
  if (graph_.is_object(source) && types_[type_of(source)].is_anonymous) return nullptr;
  const uint64_t offset = place * sizeof(uint64_t);
  const auto found = graph_.is_object(source) ? members_.find({graph_.shape(source).type, offset})
                                              : members_.find({0, graph_.other_root(source)->address + offset});
  return found != members_.end() ? found->second : nullptr;
}

std::span<const uint64_t> Names::frames_from(Node source, uint16_t place) const {
  if (graph_.layout_of(source) == Graph::kNoLayout || place == Graph::kFarPlace) return {};
  const Graph::Layout& layout = graph_.layouts[graph_.layout_of(source)];
  const std::span frames = graph_.stacks[layout.stack];
  return frames.subspan(std::min(records::frame_of(layout.bottoms, place), frames.size()));
}

// Outside the program's frames there is only the one that holds the closure.
bool Names::is_in_closure(Node source, uint16_t place) const {
  const std::span frames = frames_from(source, place);
  return graph_.goroutine(source) != nullptr && !frames.empty() && std::ranges::all_of(frames, [&](uint64_t address) {
           const auto code = code_.find(address);
           return code != code_.end() && code->second->lines().empty();
         });
}

bool Names::may_be_stale(Node source, uint16_t place) const {
  if (graph_.is_object(source)) return false;
  if (const Graph::OtherRoot* const root = graph_.other_root(source);
      root != nullptr && root->kind != records::Root::thread)
    return root->kind == records::Root::unmanaged;
  const v1::SnapshotInfo::Member* const local =
      graph_.layout_of(source) != Graph::kNoLayout ? member(source, place) : nullptr;
  return local != nullptr ? local->is_raw() : !is_in_closure(source, place);
}

void Names::describe_edge(Node source, uint16_t place, v1::PathStep& step) const {
  step.set_may_be_stale(may_be_stale(source, place));
  const Graph::OtherRoot* const root = graph_.other_root(source);
  if (graph_.layout_of(source) != Graph::kNoLayout) {
    if (const v1::SnapshotInfo::Member* const local = member(source, place)) {
      step.set_edge("in " + local->function() + std::string(kLocal) + local->name());
      step.set_edge_type(plain_name(local->type_name()));
    } else if (const std::span frames = frames_from(source, place); !frames.empty()) {
      step.set_edge(is_in_closure(source, place) ? std::string(kInClosure) : "in " + show_line(line(frames)));
    }
  } else if (root != nullptr && root->kind != records::Root::globals) {
    return;
  } else if (const v1::SnapshotInfo::Member* const named = member(source, place)) {
    step.set_edge(named->name().empty() || named->name().starts_with('[') ? named->name() : '.' + named->name());
    step.set_edge_type(plain_name(named->type_name()));
  } else if (root == nullptr && types_[type_of(source)].is_anonymous) {
    step.set_edge(graph_.is_malloc(source) ? "" : "[]");
  } else {
    const uint64_t offset = place * sizeof(uint64_t);
    step.set_edge(offset <= kLargestOffsetShown ? '+' + std::to_string(offset) : "+...");
  }
}

std::vector<v1::SourceLine> Names::lines(std::span<const uint64_t> addresses) const {
  std::vector<v1::SourceLine> all;
  for (const uint64_t address : addresses) {
    const auto code = code_.find(address);
    if (code == code_.end()) {
      all.emplace_back().set_function(show_address(address));
      continue;
    }
    for (const v1::SourceLine& line : code->second->lines())
      all.emplace_back(line).set_function(plain_name(line.function()));
  }
  return all;
}

v1::SourceLine Names::line(std::span<const uint64_t> addresses) const {
  const std::vector<v1::SourceLine> all = lines(addresses);
  if (const auto found = std::ranges::find_if_not(all, is_standard); found != all.end()) return *found;
  v1::SourceLine unknown;
  unknown.set_function("the runtime");
  return all.empty() ? unknown : all.back();
}

const std::string& Names::site(uint32_t stack) const {
  const auto [entry, is_new] = sites_.try_emplace(stack);
  if (!is_new) return entry->second;
  Blame blame;
  for (const v1::SourceLine& line : lines(graph_.stacks[stack])) {
    if (is_standard(line)) {
      blame.add_library(line.function());
    } else if (line.file().empty() && line.function().find("+0x") != std::string::npos) {
      blame.add_address(line.function());
    } else {
      blame.add_function(line.function(), line.file(), line.line());
    }
  }
  return entry->second = blame.text();
}

}  // namespace tern::analysis
