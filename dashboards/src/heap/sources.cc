// Where snapshots come from: an agent, whose chunks get member names added here, or a file, which has them already.
#include <cerrno>
#include <map>
#include <set>

#include "analysis/sites.h"
#include "client.h"
#include "heap/builder.h"
#include "heap/debug_info.h"
#include "heap/file.h"
#include "heap/heap.h"
#include "tern/agent/text.h"
#include "tern/base/process_copy.h"

namespace tern::dashboards {
namespace {

namespace records = agent::snapshot;

constexpr int kEntriesPerChunk = 200;
constexpr size_t kMaxNameBytes = 2000;

std::string fit(const std::string& name) { return agent::valid_utf8(name.substr(0, kMaxNameBytes)); }

// Notes which words of each type and global have edges, and then looks them up.
class MemberNamer {
 public:
  void add(records::ChunkKind kind, std::string_view bytes) {
    if (kind == records::ChunkKind::objects || kind == records::ChunkKind::roots) decoder_.decode(bytes, *this);
    if (kind == records::ChunkKind::info && !info_.MergeFromString(std::string(bytes)))
      records::throw_corrupt("its description cannot be read");
  }

  const v1::SnapshotInfo& info() const { return info_; }
  uint64_t object_count() const { return objects_; }

  void finish(const Target& target, const std::string& binary, const ChunkReceiver& receive) {
    v1::SnapshotInfo part;
    const auto flush = [&] {
      receive(records::ChunkKind::info, part.SerializeAsString());
      part.Clear();
    };
    bool any_in_types = false;
    const auto note = [&](uint32_t type, uint64_t offset, const std::optional<DebugInfo::Member>& found) {
      if (!found) return;
      any_in_types = any_in_types || type != 0;
      v1::SnapshotInfo::Member& member = *part.add_members();
      member.set_type(type);
      member.set_offset(offset);
      member.set_name(fit(found->name));
      member.set_type_name(fit(found->type));
      member.set_element_bytes(found->element_bytes);
      if (part.members_size() == kEntriesPerChunk) flush();
    };
    for (const v1::SnapshotInfo::Module& module : info_.modules()) {
      const std::unique_ptr<DebugInfo> debug = open(module, target, &module == &info_.modules(0) ? binary : "");
      if (!debug) continue;
      name_the_rest(module, *debug, receive);
      for (const v1::SnapshotInfo::Type& type : info_.types()) {
        if (type.anchor() < module.start() || type.anchor() >= module.end()) continue;
        const std::vector<bool>& places = places_[type.id()];
        for (uint64_t offset = 0; offset < places.size() * sizeof(uint64_t); offset += sizeof(uint64_t)) {
          if (places[offset / sizeof(uint64_t)])
            note(type.id(), offset, debug->in_type(type.anchor() - module.bias(), offset));
        }
      }
      for (auto word = globals_.lower_bound(module.start()); word != globals_.end() && *word < module.end(); ++word) {
        note(0, *word, debug->in_global(*word - module.bias()));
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

  // The decoder's visitor.
  void objects(uint32_t type, uint64_t /*size*/, uint64_t count) {
    if (std::exchange(type_, type) != type) current_ = type != records::kMallocType ? &places_[type] : nullptr;
    objects_ += count;
  }
  void site(uint64_t /*object*/, std::span<const uint64_t> frames) { code_.insert(frames.begin(), frames.end()); }
  void goroutine(const records::Goroutine& goroutine) {
    current_ = nullptr;
    code_.insert(goroutine.spawn_site);
    site(0, goroutine.frames);
  }
  void root(records::Root kind) {
    current_ = nullptr;
    in_globals_ = kind == records::Root::globals;
  }
  void edge(const records::Edge& edge) {
    if (in_globals_ && !edge.borrowed) globals_.insert(edge.place * sizeof(uint64_t));
    if (current_ == nullptr || edge.place >= Graph::kFarPlace) return;
    if (edge.place >= current_->size()) current_->resize(edge.place + 1);
    (*current_)[edge.place] = true;
  }

 private:
  // The globals and functions that the agent could not name: it had no room, or the program is stripped.
  void name_the_rest(const v1::SnapshotInfo::Module& module, const DebugInfo& debug, const ChunkReceiver& receive) {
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
      global.set_name(fit(debug.global_name(*word - module.bias())));
      flush_from(kEntriesPerChunk);
    }

    for (const v1::SnapshotInfo::Code& code : info_.code()) {
      if (code.lines().empty() || code.lines(0).function().find("+0x") == std::string::npos)
        code_.erase(code.address());
    }
    SiteNames names;
    v1::Census census;
    census.add_modules()->set_path(debug.path());
    census.mutable_modules(0)->set_build_id(module.build_id());
    v1::Census::Entry site;
    v1::Census::Frame& frame = *site.add_frames();
    for (auto address = code_.lower_bound(module.start()); address != code_.end() && *address < module.end();
         ++address) {
      frame.set_address(*address - module.bias());
      v1::SnapshotInfo::Code& code = *part.add_code();
      code.set_address(*address);
      if (const std::string name = names.name(census, site); name != SiteNames::kLibraryCode)
        code.add_lines()->set_function(fit(name));
      flush_from(kEntriesPerChunk);
    }
    flush_from(1);
  }

  static std::unique_ptr<DebugInfo> open(const v1::SnapshotInfo::Module& module, const Target& target,
                                         const std::string& binary) {
    if (!binary.empty()) {
      if (auto debug = DebugInfo::open(binary, module.build_id())) return debug;
      throw agent::Error(binary + " has no debug information with the service's build id");
    }
    // The first sees into a container, and the second finds a program whose file has been replaced.
    if (target.is_pid()) {
      const std::string process = "/proc/" + target.name();
      for (const std::string& path : {process + "/root" + module.path(), process + "/exe"}) {
        if (auto debug = DebugInfo::open(path, module.build_id())) return debug;
      }
      return nullptr;
    }
    return DebugInfo::open(module.path(), module.build_id());
  }

  records::Decoder decoder_;
  v1::SnapshotInfo info_;
  uint64_t objects_ = 0;
  uint32_t type_ = records::kMallocType;
  std::map<uint32_t, std::vector<bool>> places_;
  std::vector<bool>* current_ = nullptr;
  bool in_globals_ = false;
  std::set<uint64_t> globals_;
  std::set<uint64_t> code_;
};

void fetch(const Client& client, const std::string& binary, const std::stop_token& stop, MemberNamer& namer,
           const ChunkReceiver& receive) {
  client.snapshot(stop, [&](const v1::SnapshotChunk& chunk) {
    const auto kind = static_cast<records::ChunkKind>(chunk.kind());
    namer.add(kind, chunk.data());
    receive(kind, chunk.data());
  });
  namer.finish(client.target(), binary, receive);
}

template <typename Read>
v1::HeapAnalysis analyse_chunks(const Stages& stages, Read read) {
  if (stages) stages("1 of 5: reading the graph");
  const auto build = [&] {
    SnapshotBuilder builder(base::available_memory_bytes());
    read([&](records::ChunkKind kind, std::string_view bytes) { builder.add(kind, bytes); });
    return std::move(builder).finish();
  };
  return analyse(build(), stages);
}

}  // namespace

bool is_snapshot_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "re"), std::fclose);
  return file && read_magic(file.get());
}

v1::SavedSnapshot save_snapshot(const Client& client, const std::string& path, const std::string& binary) {
  SnapshotWriter writer(path);
  MemberNamer namer;
  fetch(client, binary, {}, namer, [&](records::ChunkKind kind, std::string_view bytes) { writer.add(kind, bytes); });
  v1::SavedSnapshot saved;
  saved.set_bytes(writer.finish());
  saved.set_file(agent::valid_utf8(path));
  saved.set_objects(namer.object_count());
  saved.set_stall_ns(namer.info().stall_ns());
  saved.set_added_bytes(namer.info().added_bytes());
  *saved.mutable_notes() = namer.info().notes();
  return saved;
}

v1::HeapAnalysis analyse_target(const Client& client, const std::stop_token& stop, const Stages& stages) {
  return analyse_chunks(stages, [&](const ChunkReceiver& receive) {
    MemberNamer namer;
    fetch(client, {}, stop, namer, receive);
  });
}

v1::HeapAnalysis analyse_file(const std::string& path, const Stages& stages) {
  const File file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) throw agent::Error::from_errno(errno, "cannot read " + path, "check the path");
  try {
    return analyse_chunks(stages, [&](const ChunkReceiver& receive) { read_snapshot(file.get(), receive); });
  } catch (const agent::Error& error) {
    throw agent::Error(path + ": " + error.what(), error.kind());
  }
}

}  // namespace tern::dashboards
