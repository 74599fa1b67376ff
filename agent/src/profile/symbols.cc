#include "profile/symbols.h"

#include <link.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>
#include <utility>

#include "ledger.h"
#include "tern/agent/frames.h"
#include "tern/agent/text.h"
#include "tern/base/backtrace.h"

namespace tern::agent {
namespace {

using Owner = Frame::Owner;
using Words = std::initializer_list<std::string_view>;

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool starts_with_any(std::string_view text, Words prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

// The F of the runtime's wrappers Closure<F>::run and call_erased<F>, into which the program's lambda is inlined.
std::string_view wrapped_function(std::string_view name) {
  if (!starts_with_any(name, {"tern::sched::Closure<", "void tern::sched::call_erased<"})) return {};
  const size_t first = name.find('<') + 1;
  return trim(name.substr(first, name.rfind('>') - first));
}

bool is_terns_file(std::string_view file) {
  constexpr std::string_view kThisFile = __FILE__;
  constexpr std::string_view kRoot = kThisFile.substr(0, kThisFile.rfind("agent/src/"));
  return contains(file, "/include/tern/") ||
         (file.starts_with(kRoot) &&
          starts_with_any(file.substr(kRoot.size()), {"base/src/", "heap/src/", "gc/src/", "sched/src/"}));
}

Owner owner_of(const Frame& frame) {
  std::string_view scope = frame.symbol;
  if (scope.starts_with("_Z")) scope.remove_prefix(std::min(scope.find_first_not_of("_ZNKOR"), scope.size()));
  if (starts_with_any(scope, {"4tern4base", "4tern4heap", "4tern2gc", "4tern5sched", "4tern12_GLOBAL__N", "tern_"})) {
    return Owner::runtime;
  }
  if (scope.starts_with("4tern") && (frame.file.empty() || is_terns_file(frame.file))) return Owner::api;
  const Words allocators{"malloc", "calloc",   "realloc", "reallocarray",  "aligned_alloc",
                         "valloc", "memalign", "pvalloc", "posix_memalign"};
  const bool allocates = std::ranges::count(allocators, scope) != 0 || starts_with_any(frame.symbol, {"_Znw", "_Zna"});
  return allocates || is_terns_file(frame.file) ? Owner::runtime : Owner::program;
}

// Debug information calls every inlined lambda "operator()", and a profile would merge them all.
void name_lambdas(std::span<Frame> frames) {
  std::string wrapped(wrapped_function(frames.back().name));
  // There is no inlined frame to name without debug information, or at the wrapper's first instruction.
  const bool stands_alone = frames.back().file.empty() || (frames.size() == 1 && frames.back().offset == 1);
  if (stands_alone && !wrapped.empty() && !wrapped.starts_with("tern::")) {
    frames.back().symbol = frames.back().name = wrapped;
    frames.back().owner = Owner::program;
  }
  for (size_t i = frames.size() - 1; i-- > 0;) {
    if (frames[i].symbol != "operator()" || frames[i].owner != Owner::program) continue;
    const bool is_wrapped = !wrapped.empty() && !wrapped.starts_with("tern::");
    const std::string file = std::filesystem::path(frames[i].file).filename();
    const std::string outer = frames[i + 1].owner == Owner::program ? frames[i + 1].name : file;
    frames[i].symbol = frames[i].name = is_wrapped ? std::exchange(wrapped, "") : outer + "::{lambda}";
  }
}

int add_mappings(dl_phdr_info* object, size_t /*size*/, void* mappings) {
  std::error_code ignored;
  for (const auto& header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (header.p_type != PT_LOAD || (header.p_flags & PF_X) == 0) continue;
    const uintptr_t start = object->dlpi_addr + header.p_vaddr;
    static_cast<std::vector<Mapping>*>(mappings)->push_back(
        {start, start + header.p_memsz, header.p_offset, object->dlpi_addr,
         *object->dlpi_name != '\0' ? object->dlpi_name
                                    : std::filesystem::read_symlink("/proc/self/exe", ignored).string()});
  }
  return 0;
}

}  // namespace

bool is_terns_frame(const std::string& symbol, const std::string& file) {
  return owner_of({0, 0, symbol, "", file, 0, 0, {}}) != Owner::program;
}

Symbols::Symbols() { dl_iterate_phdr(add_mappings, &mappings_); }

const Mapping* Symbols::mapping_of(uintptr_t address) const {
  const auto found = std::ranges::find_if(
      mappings_, [address](const Mapping& mapping) { return address >= mapping.start && address < mapping.limit; });
  return found != mappings_.end() ? &*found : nullptr;
}

const std::vector<Frame>& Symbols::at(uintptr_t address) {
  std::vector<Frame>& frames = known_[address];
  if (!frames.empty()) return frames;
  const Mapping* const mapping = mapping_of(address);
  const std::string object = mapping != nullptr ? std::filesystem::path(mapping->path).filename().string() : "";
  const std::string unnamed =
      address == 0 ? "[no stack]"
                   : format("%s+0x%zx", object.c_str(), address - (mapping != nullptr ? mapping->load_bias : 0));
  std::array<base::SourceFrame, 64> buffer;
  const auto sources = [&] {
    const AgentExpense expense(AgentExpense::From::own_mappings);
    return base::symbolize(address, buffer);
  }();
  for (const base::SourceFrame& source : sources) {
    const std::string symbol = source.function != nullptr ? source.function : unnamed;
    Frame& frame = frames.emplace_back(Frame{address,
                                             frames.size(),
                                             symbol,
                                             function_name(symbol),
                                             source.file != nullptr ? source.file : "",
                                             source.line,
                                             source.offset,
                                             {}});
    frame.owner = starts_with_any(object, {"libtern_malloc.so"}) ? Owner::runtime : owner_of(frame);
    // A stripped library for LD_PRELOAD has no names to tell the sampler by.
    if (source.function == nullptr && object.starts_with("libtern_")) frame.owner = Owner::runtime;
  }
  name_lambdas(frames);
  return frames;
}

std::vector<const Frame*> Symbols::frames(std::span<const uintptr_t> stack, Hide hide) {
  std::vector<const Frame*> all;
  for (const uintptr_t address : stack) {
    for (const Frame& frame : at(address)) all.push_back(&frame);
  }
  if (all.empty()) return {&at(0).front()};
  const auto shown_inside = [hide](const Frame* frame) {
    return hide == Hide::nothing || frame->owner == Owner::program ||
           (hide == Hide::runtime && frame->owner == Owner::api);
  };
  const auto shown_outside = [](const Frame* frame) { return frame->owner != Owner::runtime; };
  const auto first = std::ranges::find_if(all, shown_inside);
  const auto end = std::find_if(all.rbegin(), all.rend(), shown_outside).base();
  return first < end ? std::vector(first, end) : all;
}

}  // namespace tern::agent
