#include "report/traceback.h"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

#include "tern/base/fatal.h"
#include "tern/base/internal/os.h"
#include "tern/base/symbol_names.h"
#include "tern/base/symbolizer.h"

namespace tern::sched {
namespace {

using base::SourceFrame;
using InlinedFrames = std::array<SourceFrame, 32>;

constexpr int kLongestName = 600;  // Leaves room for the file in one base::print.

constinit base::Symbolizer symbolizer;  // Only the reporting thread prints frames.

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// By file where there is debug information, since a user's closure is inlined into a function of the runtime's.
bool is_runtime_frame(const SourceFrame& frame) {
  constexpr std::string_view kThisFile = __FILE__;
  constexpr std::string_view kRoot = kThisFile.substr(0, kThisFile.rfind("sched/src/"));
  const std::string_view function = frame.function != nullptr ? frame.function : "";
  // A wrapper has the name of libc's function, and says what the goroutine waits in.
  if (frame.file != nullptr && contains(frame.file, "base/src/libc/wrappers.cc")) return false;
  const bool holds_user_code = contains(function, "7Closure") || contains(function, "11call_erased");
  if (frame.file != nullptr) {
    const std::string_view file = frame.file;
    if (contains(file, "/tern/sched/internal/") || contains(file, "/include/tern/base/")) return true;
    const size_t root = file.find(kRoot);  // A relative path comes after the build directory.
    const std::string_view within = root != file.npos ? file.substr(root + kRoot.size()) : "";
    if (within.starts_with("base/src/") || (within.starts_with("sched/src/") && frame.offset == 0)) return true;
  }
  constexpr std::string_view kPrefixes[] = {"_ZN4tern5sched", "_ZNK4tern5sched", "_ZZN4tern5sched", "_ZN4tern4base",
                                            "tern_"};
  return (!holds_user_code || frame.file != nullptr) &&
         std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return function.starts_with(prefix); });
}

std::string name_of(const SourceFrame& frame) {
  std::string name = frame.function != nullptr ? demangle(frame.function) : "?";
  name.resize(std::min(name.size(), name.find(" [clone ")));
  return name;
}

// With "..." for template arguments and parameters, where that is needed to fit a line.
std::string shortened(std::string_view name) {
  constexpr size_t kLine = 100;
  if (name.size() <= kLine) return std::string(name);
  std::string result;
  int depth = 0;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name.substr(i).starts_with("operator")) {
      const size_t end = std::min(name.find_first_not_of("<>=-", i + sizeof "operator" - 1), name.size());
      if (depth == 0) result += name.substr(i, end - i);
      i = end - 1;
    } else if (name[i] == '<' || name[i] == '(') {
      if (depth++ == 0) result += name[i];
    } else if (depth > 0 && (name[i] == '>' || name[i] == ')')) {
      if (--depth == 0) result += (name[i - 1] == '(' ? "" : "...") + std::string(1, name[i]);
    } else if (depth == 0) {
      result += name[i];
    }
  }
  return result.size() <= kLine ? result : "..." + result.substr(result.size() - kLine);
}

void print_frame(const std::string& name, const SourceFrame& frame, uintptr_t address, const char* before = "",
                 const char* after = "") {
  char offset[24] = "";
  if (frame.offset != 0) snprintf(offset, sizeof offset, " +0x%" PRIxPTR, frame.offset);
  if (frame.file != nullptr) {
    base::print("%s%.*s%s\n\t%s:%d%s\n", before, kLongestName, name.c_str(), after, frame.file, frame.line, offset);
  } else {
    base::print("%s%.*s%s\n\t?:0%s pc=0x%" PRIxPTR "\n", before, kLongestName, name.c_str(), after, offset, address);
  }
}

// How many of the innermost frames are the C++ library's, between a throw and std::terminate.
size_t frames_of_throwing(std::span<const uintptr_t> frames) {
  constexpr size_t kDeepest = 16;  // The report's own frames come first, and then the unwinder's.
  for (size_t i = 0; i < std::min(frames.size(), kDeepest); ++i) {
    InlinedFrames buffer;
    const char* const function = symbolizer.at(frames[i], buffer).back().function;
    const std::string_view name = function != nullptr ? function : "";
    if (name == "__cxa_throw" || name == "__cxa_rethrow" || name.starts_with("_ZSt17rethrow_exception")) return i + 1;
  }
  return 0;
}

void print_folded(std::span<const uintptr_t> frames, size_t elided, RuntimeFrames runtime_frames) {
  constexpr size_t kInnermost = 4, kOutermost = 5;  // With the heading, 24 lines.
  struct Line {
    std::string name;
    SourceFrame frame;
    uintptr_t address;
    size_t depth;
  };
  std::vector<Line> lines;
  for (size_t i = 0; i < frames.size(); ++i) {
    InlinedFrames buffer;
    for (const SourceFrame& frame : symbolizer.at(frames[i], buffer)) {
      const bool is_inlined_library =
          frame.offset == 0 && frame.file != nullptr && contains(frame.file, "/include/c++/");
      if (is_inlined_library || (runtime_frames == RuntimeFrames::hidden && is_runtime_frame(frame))) continue;
      std::string name = shortened(name_of(frame));
      if (std::ranges::find(lines, name, &Line::name) != lines.end()) continue;
      lines.push_back({std::move(name), frame, frames[i], i < frames.size() / 2 ? i : i + elided});
    }
  }
  if (lines.size() > kInnermost + kOutermost) lines.erase(lines.begin() + kInnermost, lines.end() - kOutermost);
  // The recursion is the widest gap.
  const auto gap_after = [&](const Line& line) {
    return (&line != &lines.back() ? (&line + 1)->depth : frames.size() + elided) - line.depth;
  };
  const auto widest = std::ranges::max_element(lines, {}, gap_after);
  for (const Line& line : lines) {
    print_frame(line.name, line.frame, line.address);
    if (&line == &*widest && gap_after(line) > 1) base::print("...%zu more frames, folded...\n", gap_after(line) - 1);
  }
}

void print_spawn_site(const GoroutineInfo& goroutine, Layout layout) {
  InlinedFrames buffer;
  const std::span frames = symbolizer.at(goroutine.spawn_site, buffer);
  // go() itself is inlined there.
  const auto creator = std::ranges::find_if(frames.first(frames.size() - 1), [](const SourceFrame& frame) {
    return frame.file == nullptr || !contains(frame.file, "/tern/sched/");
  });
  char parent[40] = "";
  if (goroutine.parent_id != 0) snprintf(parent, sizeof parent, " in goroutine %" PRIu64, goroutine.parent_id);
  const std::string name = name_of(*creator);
  print_frame(layout == Layout::folded ? shortened(name) : name, *creator, goroutine.spawn_site, "created by ", parent);
}

}  // namespace

std::string demangle(const char* symbol) {
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  return name ? base::without(base::kPtrTag, name.get()) : symbol;
}

std::string printable(std::string_view text) {
  constexpr unsigned char kDelete = 0x7f, kC1Lead = 0xc2, kC1End = 0xa0;
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool starts_c1 = byte == kC1Lead && i + 1 < text.size() && static_cast<unsigned char>(text[i + 1]) < kC1End;
    if (byte >= ' ' && byte != kDelete && !starts_c1) {
      result += text[i];
      continue;
    }
    char escape[5];
    snprintf(escape, sizeof escape, "\\x%02x", starts_c1 ? static_cast<unsigned char>(text[++i]) : byte);
    result += escape;
  }
  return result;
}

void print_frames(std::span<const uintptr_t> frames, size_t elided, RuntimeFrames runtime_frames) {
  for (size_t i = runtime_frames == RuntimeFrames::shown ? 0 : frames_of_throwing(frames); i < frames.size(); ++i) {
    if (elided != 0 && i == frames.size() / 2) base::print("...%zu frames elided...\n", elided);
    InlinedFrames buffer;
    for (const SourceFrame& frame : symbolizer.at(frames[i], buffer)) {
      if (runtime_frames == RuntimeFrames::shown || !is_runtime_frame(frame))
        print_frame(name_of(frame), frame, frames[i]);
    }
  }
}

void print_goroutine(const GoroutineInfo& goroutine, RuntimeFrames runtime_frames, Layout layout) {
  const std::string name = goroutine.name.empty() ? "" : ", \"" + printable(goroutine.name) + '"';
  const int64_t minutes = goroutine.waited / (60 * base::kSecond);
  const std::string waited = minutes != 0 ? ", " + std::to_string(minutes) + " minutes" : "";
  base::print("\ngoroutine %" PRIu64 " [%s%s%s%s]:\n", goroutine.id, goroutine.status(), waited.c_str(),
              goroutine.pinned ? ", locked to thread" : "", name.c_str());
  if (goroutine.frames.empty()) base::print("\tgoroutine running on other thread; stack unavailable\n");
  const bool has_started = goroutine.frames.size() != 1;
  const auto print = layout == Layout::folded ? print_folded : print_frames;
  print(goroutine.frames, goroutine.elided_frames, has_started ? runtime_frames : RuntimeFrames::shown);
  print_spawn_site(goroutine, layout);
}

}  // namespace tern::sched
