// libFuzzer's entry for the reader of recordings, and for every analysis of what it returns.
#include <cstddef>
#include <cstdint>
#include <string>

#include "analysis/doctor.h"
#include "analysis/postmortem.h"
#include "analysis/whatif.h"
#include "tern/agent/error.h"
#include "tern/agent/recording.h"

namespace tern::dashboards {
namespace {

void analyse(std::string_view file) try {
  v1::History history = agent::parse_recording(file);
  // Made-up input must not name files of this machine.
  history.clear_origin();
  for (v1::Census& census : *history.mutable_censuses()) {
    for (v1::Census::Module& module : *census.mutable_modules()) module.clear_path();
  }
  const v1::Postmortem report = explain(history);
  for (const v1::Finding& finding : report.findings()) show_finding(finding);
  predict(history, {.gc_percent = 300, .memory_limit = base::MemoryLimit{.bytes = int64_t{1} << 30}});
} catch (const agent::Error&) {
  return;  // A clear error is a right answer.
}

}  // namespace
}  // namespace tern::dashboards

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace agent = tern::agent;
  const google::protobuf::LogSilencer silence;
  const std::string input(data, data + size);
  const auto with_header = [](const std::string& frames) {
    return agent::recording_header(agent::recording_header(0).size() + frames.size()) + frames;
  };
  // As a file, as its frames, and as one frame's payload, since a mutation seldom keeps a size or a checksum right.
  tern::dashboards::analyse(input);
  tern::dashboards::analyse(with_header(input));
  tern::dashboards::analyse(with_header(agent::recording_frame(agent::Track::samples, 0, input)));
  return 0;
}
