#include "snapshot/description.h"

#include <algorithm>
#include <set>
#include <vector>

#include "malloc_link.h"
#include "profile/symbols.h"
#include "tern/base/symbolizer.h"
#include "tern/heap/lane.h"
#include "tern/v1/snapshot.pb.h"

namespace tern::agent::snapshot {
namespace {

using proto::snapshot::fit_name;

constexpr size_t kEntriesPerChunk = 64;
constexpr size_t kMaxLinesPerAddress = 3;
// Reading the symbols takes some tens of megabytes where the C library has compressed debug information.
constexpr int64_t kRoomForNames = int64_t{64} << 20;

}  // namespace

struct Description::State {
  void add_module(const LoadedFile& file) {
    v1::SnapshotInfo::Module& module = *info.add_modules();
    module.set_path(file.path);
    module.set_build_id(file.build_id);
    module.set_bias(file.bias);
    module.set_start(UINT64_MAX);
    for (const LoadedFile::Segment& segment : file.segments) {
      module.set_start(std::min(module.start(), segment.start));
      module.set_end(std::max(module.end(), segment.end));
      files.emplace_back(reinterpret_cast<const std::byte*>(segment.start), segment.end - segment.start);
      if (segment.is_writable) globals.push_back(files.back());
    }
  }

  // The decoder's visitor.
  void objects(uint32_t /*type*/, uint64_t /*size*/, uint64_t /*count*/) {}
  void site(uint64_t /*object*/, std::span<const uint64_t> frames, double /*weight*/) { layout(frames, {}); }
  void layout(std::span<const uint64_t> frames, std::span<const uint64_t> /*bottoms*/) {
    code.insert(frames.begin(), frames.end());
  }
  void goroutine(const proto::snapshot::Goroutine& goroutine) {
    code.insert(goroutine.spawn_site);
    layout(goroutine.frames, {});
  }
  void root(proto::snapshot::Root kind) { in_globals = kind == proto::snapshot::Root::globals; }
  void edge(const proto::snapshot::Edge& edge) {
    if (!in_globals) return;
    const uint64_t address = edge.place * sizeof(void*);
    if (!words.empty() && address == words.back().second + sizeof(void*)) {
      words.back().second = address;
    } else {
      words.emplace_back(address, address);
    }
  }

  v1::SnapshotInfo info;
  std::vector<std::span<const std::byte>> globals;
  std::vector<std::span<const std::byte>> files;
  std::vector<v1::SnapshotInfo::Type> classes;
  proto::snapshot::Decoder decoder;
  bool in_globals = false;
  std::set<uint64_t> code;
  std::vector<std::pair<uint64_t, uint64_t>> words;  // Runs of them, among the globals: the first and the last.
};

Description::Description(const v1::Process& process, const v1::Sample& sample) : state_(std::make_unique<State>()) {
  *state_->info.mutable_process() = process;
  *state_->info.mutable_sample() = sample;
  state_->info.set_has_malloc(malloc_link() != nullptr);
  for (const LoadedFile& file : loaded_files()) state_->add_module(file);
  std::ranges::sort(state_->files, {}, [](std::span<const std::byte> segment) { return segment.data(); });
}

Description::~Description() = default;

std::span<const std::span<const std::byte>> Description::globals() const { return state_->globals; }

std::span<const std::span<const std::byte>> Description::files() const { return state_->files; }

void Description::add_class(uint32_t type, uint64_t vtable, const std::string& mangled_name) {
  constexpr std::string_view kPrefix = "typeinfo for ";
  const std::string name = support::demangled("_ZTI" + mangled_name);
  v1::SnapshotInfo::Type& added = state_->classes.emplace_back();
  added.set_id(type);
  added.set_name(fit_name(name.starts_with(kPrefix) ? name.substr(kPrefix.size()) : mangled_name));
  added.set_anchor(vtable);
  added.set_is_malloc(true);
}

void Description::note_addresses(std::string_view chunk) { state_->decoder.decode(chunk, *state_); }

void Description::finish(const Cost& cost, const ChunkSink& sink) {
  v1::SnapshotInfo& info = state_->info;
  info.set_stall_ns(cost.stall);
  info.set_added_bytes(cost.added_bytes);
  size_t entries = 0;
  bool has_room = true;
  const auto flush = [&] {
    sink(proto::snapshot::ChunkKind::info, info.SerializeAsString());
    info.Clear();
    entries = 0;
    has_room = has_room && cost.room_left() >= kRoomForNames;
  };
  const auto count_entry = [&] {
    if (++entries == kEntriesPerChunk) flush();
  };

  for (size_t index = 1; index < heap::Lane::count(); ++index, count_entry()) {
    const heap::Lane& lane = heap::Lane::at(static_cast<heap::LaneId>(index));
    v1::SnapshotInfo::Type& type = *info.add_types();
    type.set_id(index);
    type.set_name(fit_name(lane.type_name()));
    type.set_has_destructor(lane.kind().may_own_memory());
    type.set_anchor(reinterpret_cast<uintptr_t>(lane.kind().signature));
  }
  for (const v1::SnapshotInfo::Type& type : state_->classes) {
    *info.add_types() = type;
    count_entry();
  }
  flush();

  const base::SharedSymbolizer symbolizer;
  std::optional<uint64_t> last_start;
  for (const auto& [first, last] : state_->words) {
    for (uint64_t address = first; address <= last; address += sizeof(void*)) {
      std::array<base::SourceFrame, 1> buffer;
      const base::SourceFrame symbol = has_room ? symbolizer.at(address, buffer).back() : base::SourceFrame{};
      const uint64_t start = symbol.function != nullptr ? address + 1 - symbol.offset : 0;
      if (std::exchange(last_start, start) == start) continue;
      v1::SnapshotInfo::Global& global = *info.add_globals();
      global.set_address(start != 0 ? start : address);
      if (start != 0) global.set_name(fit_name(support::demangled(symbol.function)));
      count_entry();
    }
  }

  Symbols symbols;
  for (const uint64_t address : state_->code) {
    if (!has_room) break;
    v1::SnapshotInfo::Code& code = *info.add_code();
    code.set_address(address);
    std::vector<const Frame*> frames = symbols.frames({&address, 1}, Hide::nothing);
    std::erase_if(frames, [](const Frame* frame) { return frame->owner != support::Owner::program; });
    // The innermost of the program's own is an allocation's site, and the outermost is the function that has the frame.
    if (!frames.empty()) {
      const Frame* const outermost = frames.back();
      frames.pop_back();
      std::erase_if(frames, [](const Frame* frame) { return frame->is_library; });
      frames.resize(std::min(frames.size(), kMaxLinesPerAddress - 1));
      frames.push_back(outermost);
    }
    for (const Frame* frame : frames) {
      v1::SourceLine& line = *code.add_lines();
      line.set_function(fit_name(frame->name));
      line.set_file(fit_name(frame->file));
      line.set_line(frame->line);
      line.set_is_library(frame->is_library);
    }
    count_entry();
  }
  if (!has_room)
    info.add_notes(
        "the service had no room to read its symbols, so only debug information names globals and functions");
  flush();
}

}  // namespace tern::agent::snapshot
