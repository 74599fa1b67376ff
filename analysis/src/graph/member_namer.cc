#include "tern/analysis/member_namer.h"

#include <utility>

#include "graph/debug_info.h"
#include "graph/graph.h"
#include "sites.h"

namespace tern::analysis {
namespace {

namespace records = proto::snapshot;

constexpr int kEntriesPerChunk = 200;

std::unique_ptr<DebugInfo> open_debug_info(const v1::SnapshotInfo::Module& module, pid_t pid,
                                           const std::string& binary) {
  if (!binary.empty()) {
    if (auto debug = DebugInfo::open(binary, module.build_id())) return debug;
    throw support::Error(binary + " has no debug information with the service's build id");
  }
  // The first sees into a container, and the second finds a program whose file has been replaced.
  if (pid != 0) {
    const std::string process = "/proc/" + std::to_string(pid);
    for (const std::string& path : {process + "/root" + module.path(), process + "/exe"}) {
      if (auto debug = DebugInfo::open(path, module.build_id())) return debug;
    }
    return nullptr;
  }
  return DebugInfo::open(module.path(), module.build_id());
}

std::optional<DebugInfo::Member> in_class(const DebugInfo& debug, const v1::SnapshotInfo::Type& type, uint64_t offset) {
  constexpr uint64_t kSharedCounts = 16;  // With the vtable's pointer.
  std::string name = plain_type(type.name());
  if (!name.ends_with(support::kSharedSuffix)) return debug.in_class(name, offset);
  name.resize(name.size() - support::kSharedSuffix.size());
  return debug.in_class(name, offset - kSharedCounts);
}

}  // namespace

void MemberNamer::add(records::ChunkKind kind, std::string_view bytes) {
  if (kind == records::ChunkKind::objects || kind == records::ChunkKind::roots) decoder_.decode(bytes, *this);
  if (kind == records::ChunkKind::info && !info_.MergeFromString(std::string(bytes)))
    records::throw_corrupt("its description cannot be read");
}

void MemberNamer::finish(pid_t pid, const std::string& binary, const proto::ChunkReceiver& receive) {
  v1::SnapshotInfo part;
  const auto flush = [&] {
    receive(records::ChunkKind::info, part.SerializeAsString());
    part.Clear();
  };
  bool any_in_types = false;
  const auto note = [&](uint32_t type, uint64_t offset, const std::optional<DebugInfo::Member>& found,
                        uint64_t code = 0) {
    if (!found) return;
    any_in_types = any_in_types || type != 0 || code != 0 || info_.process().preloaded();
    v1::SnapshotInfo::Member& member = *part.add_members();
    member.set_type(type);
    member.set_offset(offset);
    member.set_name(records::fit_name(found->name));
    member.set_type_name(records::fit_name(found->type));
    member.set_element_bytes(found->element_bytes);
    member.set_is_raw(found->is_raw);
    member.set_code(code);
    member.set_function(records::fit_name(found->function));
    if (part.members_size() == kEntriesPerChunk) flush();
  };
  for (const v1::SnapshotInfo::Module& module : info_.modules()) {
    const std::unique_ptr<DebugInfo> debug = open_debug_info(module, pid, &module == &info_.modules(0) ? binary : "");
    if (!debug) continue;
    name_the_rest(module, *debug, receive);
    for (const v1::SnapshotInfo::Type& type : info_.types()) {
      if (type.anchor() < module.start() || type.anchor() >= module.end()) continue;
      const std::vector<bool>& places = places_[type.id()];
      for (uint64_t offset = 0; offset < places.size() * sizeof(uint64_t); offset += sizeof(uint64_t)) {
        if (places[offset / sizeof(uint64_t)])
          note(type.id(), offset,
               type.is_malloc() ? in_class(*debug, type, offset)
                                : debug->in_type(type.anchor() - module.bias(), offset));
      }
    }
    for (auto word = globals_.lower_bound(module.start()); word != globals_.end() && *word < module.end(); ++word) {
      note(0, *word, debug->in_global(*word - module.bias()));
    }
    for (const auto& [code, size, offset] : locals_) {
      if (code >= module.start() && code < module.end())
        note(0, offset, debug->in_frame(code - module.bias(), size, offset), code);
    }
  }
  if (!any_in_types) {
    part.add_notes(
        "members go by their offsets, for want of debug information; build with -g, or give `tern snapshot` a "
        "--binary");
    info_.add_notes(part.notes(0));
  }
  flush();
}

void MemberNamer::objects(uint32_t type, uint64_t /*size*/, uint64_t count) {
  if (std::exchange(type_, type) != type) current_ = type != records::kMallocType ? &places_[type] : nullptr;
  objects_ += count;
}

void MemberNamer::site(uint64_t /*object*/, std::span<const uint64_t> frames, double /*weight*/) {
  code_.insert(frames.begin(), frames.end());
}

void MemberNamer::layout(std::span<const uint64_t> frames, std::span<const uint64_t> bottoms) {
  code_.insert(frames.begin(), frames.end());
  if (!frames.empty()) frames_.assign(frames.begin(), frames.end());
  bottoms_.assign(bottoms.begin(), bottoms.end());
}

void MemberNamer::goroutine(const records::Goroutine& goroutine) {
  current_ = nullptr;
  code_.insert(goroutine.spawn_site);
  layout(goroutine.frames, {});
  frames_.resize(goroutine.frames.size());
}

void MemberNamer::root(records::Root kind) {
  current_ = nullptr;
  bottoms_.clear();
  in_globals_ = kind == records::Root::globals;
}

void MemberNamer::edge(const records::Edge& edge) {
  if (in_globals_ && !edge.borrowed) globals_.insert(edge.place * sizeof(uint64_t));
  if (!bottoms_.empty() && !edge.borrowed) {
    const size_t frame = records::frame_of(bottoms_, edge.place);
    if (frame + 1 < std::min(frames_.size(), bottoms_.size()) && edge.place >= bottoms_[frame]) {
      locals_.insert({frames_[frame], (bottoms_[frame + 1] - bottoms_[frame]) * sizeof(uint64_t),
                      (edge.place - bottoms_[frame]) * sizeof(uint64_t)});
    }
  }
  if (current_ == nullptr || edge.place >= Graph::kFarPlace) return;
  if (edge.place >= current_->size()) current_->resize(edge.place + 1);
  (*current_)[edge.place] = true;
}

// The globals and functions that the agent could not name: it had no room, or the program is stripped.
void MemberNamer::name_the_rest(const v1::SnapshotInfo::Module& module, const DebugInfo& debug,
                                const proto::ChunkReceiver& receive) {
  v1::SnapshotInfo part;
  const auto flush_from = [&](int entries) {
    if (part.globals_size() + part.code_size() < entries) return;
    receive(records::ChunkKind::info, part.SerializeAsString());
    part.Clear();
  };
  std::map<uint64_t, bool> is_named{{0, false}};
  for (const v1::SnapshotInfo::Global& global : info_.globals()) is_named[global.address()] = !global.name().empty();
  for (auto word = globals_.lower_bound(module.start()); word != globals_.end() && *word < module.end(); ++word) {
    if (std::prev(is_named.upper_bound(*word))->second) continue;
    v1::SnapshotInfo::Global& global = *part.add_globals();
    global.set_address(*word);
    global.set_name(records::fit_name(debug.global_name(*word - module.bias())));
    flush_from(kEntriesPerChunk);
  }

  for (const v1::SnapshotInfo::Code& code : info_.code()) {
    if (code.lines().empty() || code.lines(0).function().find("+0x") == std::string::npos) code_.erase(code.address());
  }
  SiteNames names;
  v1::Census census;
  census.add_modules()->set_path(debug.path());
  census.mutable_modules(0)->set_build_id(module.build_id());
  v1::Census::Entry site;
  v1::Census::Frame& frame = *site.add_frames();
  for (auto address = code_.lower_bound(module.start()); address != code_.end() && *address < module.end(); ++address) {
    frame.set_address(*address - module.bias());
    v1::SnapshotInfo::Code& code = *part.add_code();
    code.set_address(*address);
    if (const std::string name = names.name(census, site); name != SiteNames::kLibraryCode)
      code.add_lines()->set_function(records::fit_name(name));
    flush_from(kEntriesPerChunk);
  }
  flush_from(1);
}

}  // namespace tern::analysis
