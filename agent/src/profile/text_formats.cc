// Go's text formats for profiles.
#include <algorithm>
#include <cinttypes>
#include <cmath>

#include "profile/profile.h"
#include "tern/heap/sampling.h"
#include "tern/sched/internal/profiling.h"
#include "tern/support/text.h"

namespace tern::agent {
namespace {

using support::format;

constexpr size_t kLargestDump = size_t{64} << 20;  // As in Go.

std::string heap_counts(const std::array<int64_t, 4>& values) {
  return format("%" PRId64 ": %" PRId64 " [%" PRId64 ": %" PRId64 "]", values[2], values[3], values[0], values[1]);
}

// The text format holds what was sampled, and its reader scales that.
void unscale(Profile::Sample& sample, int64_t rate) {
  const double probability = heap::sample_probability(sample.object_size, rate);
  for (const size_t count : {0, 2}) {
    const double blocks = static_cast<double>(sample.values[count + 1]) / static_cast<double>(sample.object_size);
    sample.values[count] = std::llround(blocks * probability);
    sample.values[count + 1] = sample.values[count] * sample.object_size;
  }
}

std::string heading(const Profile& profile, const std::array<int64_t, 4>& totals) {
  switch (profile.kind) {
    case ProfileKind::goroutine:
      return format("goroutine profile: total %" PRId64 "\n", totals[0]);
    case ProfileKind::block:
      return "--- contention:\ncycles/second=1000000000\n";
    case ProfileKind::mutex:
      return "--- mutex:\ncycles/second=1000000000\nsampling period=1\n";
    default:
      return format("heap profile: %s @ heap/%" PRId64 "\n", heap_counts(totals).c_str(), 2 * profile.period);
  }
}

std::string counts(const Profile& profile, const Profile::Sample& sample) {
  if (sample.object_size != 0) return heap_counts(sample.values);
  if (profile.kind == ProfileKind::goroutine) return std::to_string(sample.values[0]);
  return format("%" PRId64 " %" PRId64, sample.values[1], sample.values[0]);
}

std::string quoted(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    if (byte == '"' || byte == '\\') escaped += '\\';
    escaped += byte;
  }
  return '"' + support::printable(escaped) + '"';
}

std::string label_line(const Profile::Sample& sample) {
  std::string pairs;
  const auto add = [&](std::string_view key, std::string_view value) {
    pairs += (pairs.empty() ? "" : ", ") + quoted(key) + ':' + quoted(value);
  };
  if (!sample.stack->label().empty()) add(sample.label_key, sample.label());
  for (const auto& [key, value] : sched::decode_labels(sample.user_labels)) add(key, value);
  return pairs.empty() ? "" : "# labels: {" + pairs + "}\n";
}

std::string position(const Frame& frame) {
  return format("%s:%d", frame.file.empty() ? "?" : frame.file.c_str(), frame.line);
}

std::string dump_frame(const Frame& frame, const std::string& before, const std::string& after) {
  return before + frame.name + after + "\n\t" + position(frame) +
         (frame.offset != 0 ? format(" +0x%zx\n", frame.offset) : "\n");
}

}  // namespace

std::string to_text(const Profile& profile) {
  std::vector<Profile::Sample> samples = profile.samples;
  std::ranges::sort(samples, std::greater(),
                    [&](const auto& sample) { return sample.values[profile.types.size() - 1]; });
  std::array<int64_t, 4> totals{};
  for (Profile::Sample& sample : samples) {
    if (sample.object_size != 0) unscale(sample, profile.period);
    std::ranges::transform(totals, sample.values, totals.begin(), std::plus());
  }

  Symbols symbols;
  std::string text = heading(profile, totals);
  for (const Profile::Sample& sample : samples) {
    std::string rows;
    text += counts(profile, sample) + " @";
    for (const Frame* frame : symbols.frames(sample.stack->frames(), profile.hide)) {
      // As in Go, the first line has return addresses.
      if (frame->depth == 0 || rows.empty()) text += format(" 0x%zx", frame->address + 1);
      rows += format("#\t0x%zx\t%s+0x%zx\t%s\n", frame->address, frame->name.c_str(), frame->offset,
                     position(*frame).c_str());
    }
    text += '\n' + label_line(sample) + rows + '\n';
  }
  return text;
}

std::string to_dump(std::span<const GoroutineEntry> goroutines) {
  Symbols symbols;
  std::string text;
  for (size_t i = 0; i < goroutines.size(); ++i) {
    const GoroutineEntry& goroutine = goroutines[i];
    if (i != 0) text += '\n';
    if (text.size() > kLargestDump) return text + format("...%zu goroutines elided...\n", goroutines.size() - i);
    const std::string_view name = goroutine.stack->label();
    text += format("goroutine %" PRIu64 " [%s%s%s]:\n", goroutine.id, goroutine.status,
                   goroutine.pinned ? ", locked to thread" : "",
                   name.empty() ? "" : (", \"" + support::printable(name) + '"').c_str());
    for (const Frame* frame : symbols.frames(goroutine.stack->frames(), Hide::runtime)) {
      text += dump_frame(*frame, "", "(...)");
    }
    text += dump_frame(*symbols.frames({&goroutine.spawn_site, 1}, Hide::all_of_tern).front(), "created by ",
                       goroutine.parent_id != 0 ? format(" in goroutine %" PRIu64, goroutine.parent_id) : "");
  }
  return text;
}

}  // namespace tern::agent
