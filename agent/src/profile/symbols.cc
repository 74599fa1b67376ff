#include "profile/symbols.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>
#include <utility>

#include "tern/support/text.h"

namespace tern::agent {
namespace {

using support::Owner;

// The F of the runtime's wrappers Closure<F>::run and call_erased<F>, into which the program's lambda is inlined.
std::string_view wrapped_function(std::string_view name) {
  if (!name.starts_with("tern::sched::Closure<") && !name.starts_with("void tern::sched::call_erased<")) return {};
  const size_t first = name.find('<') + 1;
  return support::trim(name.substr(first, name.rfind('>') - first));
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

}  // namespace

const std::vector<Frame>& Symbols::at(uintptr_t address) {
  std::vector<Frame>& frames = known_[address];
  if (!frames.empty()) return frames;
  const Mapping* const mapping = code_.mapping_of(address);
  const std::string object = mapping != nullptr ? std::filesystem::path(mapping->file->path).filename().string() : "";
  const std::string unnamed = address == 0 ? "[no stack]"
                                           : support::format("%s+0x%zx", object.c_str(),
                                                             address - (mapping != nullptr ? mapping->file->bias : 0));
  std::array<base::SourceFrame, 64> buffer;
  for (const base::SourceFrame& source : symbolizer_.at(address, buffer)) {
    const std::string symbol = source.function != nullptr ? source.function : unnamed;
    Frame& frame = frames.emplace_back(Frame{address,
                                             frames.size(),
                                             symbol,
                                             support::function_name(symbol),
                                             source.file != nullptr ? source.file : "",
                                             source.line,
                                             source.offset,
                                             {}});
    const std::string_view named = source.function != nullptr ? source.function : "";
    frame.owner = support::owner_of(named, frame.file, object);
    frame.is_library = support::is_library_code(named, frame.file, object);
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
