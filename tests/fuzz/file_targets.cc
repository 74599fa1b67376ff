// The files that the command reads, with every analysis of what they hold: recordings, snapshots and profiles.
// Checksums would stop nearly every input at the door, so each target also takes its input as what is behind them.
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <array>
#include <cstdio>
#include <random>

#include "analysis/graph_model.h"
#include "analysis/steady.h"
#include "fuzz/registry.h"
#include "helpers/directory.h"
#include "routes/flame.h"
#include "tern/analysis/heap_graph.h"
#include "tern/analysis/judge.h"
#include "tern/analysis/postmortem.h"
#include "tern/analysis/whatif.h"
#include "tern/proto/recording.h"
#include "tern/proto/snapshot_file.h"
#include "tern/support/error.h"
#include "tern/v1/pprof.pb.h"

namespace tern::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

void unless_refused(const auto& check) try { check(); } catch (const support::Error&) {
  return;  // A clear error is a right answer.
}

// Gives one field in `odds` a small or an extreme value, and so on in the messages below.
void garble(Message& message, unsigned odds, std::mt19937_64& random, int depth = 3) {
  const auto& reflection = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* const field = message.GetDescriptor()->field(i);
    const bool chosen = random() % odds == 0;
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE && depth > 0 && !field->is_map()) {
      if (chosen && !field->is_repeated()) garble(*reflection.MutableMessage(&message, field), odds, random, depth - 1);
      if (chosen && field->is_repeated()) reflection.AddMessage(&message, field);
      for (int n = 0; field->is_repeated() && n < reflection.FieldSize(message, field); ++n) {
        garble(*reflection.MutableRepeatedMessage(&message, field, n), odds, random, depth - 1);
      }
    }
    if (!chosen || field->is_repeated()) continue;
    const uint64_t value = std::array<uint64_t, 5>{random() % 4, UINT64_MAX, INT64_MAX, uint64_t{1} << 63,
                                                   random() >> random() % 64}[random() % 5];
    const FieldDescriptor::CppType type = field->cpp_type();
    if (type == FieldDescriptor::CPPTYPE_UINT64) reflection.SetUInt64(&message, field, value);
    if (type == FieldDescriptor::CPPTYPE_UINT32) reflection.SetUInt32(&message, field, static_cast<uint32_t>(value));
    if (type == FieldDescriptor::CPPTYPE_INT64) reflection.SetInt64(&message, field, static_cast<int64_t>(value));
    if (type == FieldDescriptor::CPPTYPE_INT32) reflection.SetInt32(&message, field, static_cast<int32_t>(value));
    if (type == FieldDescriptor::CPPTYPE_BOOL) reflection.SetBool(&message, field, value != 0);
    if (type == FieldDescriptor::CPPTYPE_STRING) reflection.SetString(&message, field, "text");
  }
}

void add_garbled(Seeds& seeds, const auto& message) {
  std::mt19937_64 random(1);
  seeds.push_back(message.SerializeAsString());
  for (unsigned i = 0; i < 60; ++i) {
    auto copy = message;
    garble(copy, 2 + i % 20, random);
    seeds.push_back(copy.SerializeAsString());
  }
}

std::string recording_of(const std::string& frames) {
  return proto::recording_header(proto::recording_header(0).size() + frames.size()) + frames;
}

void check_recording(std::string_view input) {
  const std::string bytes(input);
  for (const std::string& file :
       {bytes, recording_of(bytes), recording_of(proto::recording_frame(proto::Track::samples, 0, bytes))}) {
    unless_refused([&] {
      v1::History history = proto::parse_recording(file);
      // Made-up input must not name files of this machine.
      history.clear_origin();
      for (v1::Census& census : *history.mutable_censuses()) {
        for (v1::Census::Module& module : *census.mutable_modules()) module.clear_path();
      }
      const v1::Postmortem report = analysis::explain(history);
      for (const v1::Finding& finding : report.findings()) {
        require(analysis::show_finding(finding).find('\x1b') == std::string::npos, "no escape reaches the terminal");
      }
      analysis::predict(history, {.gc_percent = 300, .memory_limit = base::MemoryLimit{.bytes = int64_t{1} << 30}});
    });
  }
}

Seeds recording_seeds() {
  Seeds seeds;
  add_garbled(seeds, analysis_test::steady(5));
  seeds.push_back(proto::recording_frame(proto::Track::samples, 0, seeds.front()));
  seeds.push_back(recording_of(seeds.back()));
  return seeds;
}

// Input that does not start as a file does is chunks, unpacked: a byte for the kind, two for the length, and the data.
analysis::Snapshot parse_snapshot(std::string_view input) {
  constexpr uint64_t kMaxBytes = uint64_t{32} << 20;
  analysis::SnapshotBuilder builder(kMaxBytes);
  if (input.starts_with('T')) {
    const proto::File file(fmemopen(const_cast<char*>(input.data()), input.size(), "r"), std::fclose);
    proto::read_snapshot(file.get(), [&](auto kind, std::string_view bytes) { builder.add(kind, bytes); });
    input = {};
  }
  while (input.size() >= 3) {
    const std::string_view bytes =
        input.substr(3, static_cast<uint8_t>(input[1]) | static_cast<uint8_t>(input[2]) << 8);
    builder.add(static_cast<proto::snapshot::ChunkKind>(input[0] & 3), bytes);
    input.remove_prefix(3 + bytes.size());
  }
  return std::move(builder).finish();
}

void check_snapshot(std::string_view input) {
  unless_refused([&] {
    const v1::HeapAnalysis analysis = analysis::analyse(parse_snapshot(input));
    const v1::HeapAnalysis series[] = {{}, analysis, analysis};
    analysis::heap_findings(series);
    analysis::diff(series[0], analysis);
    analysis::goroutine_growth(series[0], analysis);
    const auto unchanged = analysis::diff(analysis, analysis);
    for (const auto& type : unchanged.types()) require(type.bytes_growth() == 0, "a heap does not differ from itself");
    for (const auto& type : analysis.heap().types()) analysis::why(analysis, type.name());
  });
}

Seeds snapshot_seeds() {
  Seeds seeds;
  std::mt19937 random(2);
  std::mt19937_64 garbling(2);
  const test::TemporaryDirectory directory;
  for (int i = 0; i < 50; ++i) {
    analysis::Model model = analysis::random_model(random, analysis::kMalloc);
    model.goroutines = {{.edges = {0}, .needs_peer = i % 2 == 0}};
    model.samples = {{0, 0x100, 1.5 * i}};
    model.has_program = i % 4 == 0;
    model.objects[0].owns = i % 3 == 0;
    analysis::Chunks chunks = model.encode();
    v1::SnapshotInfo info;
    info.ParseFromString(chunks.back().second);
    garble(info, 2 + i, garbling);
    chunks.back().second = info.SerializeAsString();
    std::string& unpacked = seeds.emplace_back();
    for (const auto& [kind, bytes] : chunks) {
      unpacked += {static_cast<char>(kind), static_cast<char>(bytes.size()), static_cast<char>(bytes.size() >> 8)};
      unpacked += bytes;
    }
    if (i != 0) continue;
    proto::SnapshotWriter writer(directory / "seed");
    for (const auto& [kind, bytes] : chunks) writer.add(kind, bytes);
    writer.finish();
    seeds.push_back(test::contents(directory / "seed"));
  }
  return seeds;
}

void check_profile(std::string_view input) {
  v1::pprof::Profile profile;
  std::string file(input);
  if (profile.ParseFromString(file)) {
    // As in the target for symbols.
    if (input.find("_Z") != std::string_view::npos) return;
    file.clear();
    google::protobuf::io::StringOutputStream zipped(&file);
    google::protobuf::io::GzipOutputStream plain(&zipped);
    profile.SerializeToZeroCopyStream(&plain);
  }
  unless_refused([&] {
    const v1::Flame flame = dashboards::to_flame(file);
    std::vector<int64_t> room{flame.total()};  // What each caller has left, by depth.
    for (const v1::Flame::Node& node : flame.nodes()) {
      require(node.depth() < room.size() && std::cmp_less(node.name(), flame.names_size()), "the nodes form a tree");
      room.resize(node.depth() + 1);
      require(node.value() > 0 && (room.back() -= node.value()) >= 0, "callees fit in their caller");
      room.push_back(node.value());
    }
  });
}

Seeds profile_seeds() {
  v1::pprof::Profile profile;
  for (const char* text : {"", "space", "bytes", "malloc", "serve(int)", "main"}) profile.add_string_table(text);
  profile.add_sample_type()->set_unit(2);
  profile.add_comment(1);
  for (int id = 1; id <= 2; ++id) {
    profile.add_function()->set_id(id);
    profile.mutable_function(id - 1)->set_name(3 + id);
    profile.add_location()->set_id(id);
    profile.mutable_location(id - 1)->add_line()->set_function_id(id);
    v1::pprof::Sample& sample = *profile.add_sample();
    for (int location = id; location <= 2; ++location) sample.add_location_id(location);
    sample.add_value(INT64_MAX / 2);
    sample.add_label()->set_num(64);
    sample.add_label()->set_str(3);
  }
  Seeds seeds;
  add_garbled(seeds, profile);
  return seeds;
}

const bool added = add({{"recording", check_recording, recording_seeds, 300},
                        {"snapshot", check_snapshot, snapshot_seeds, 2000},
                        {"profile", check_profile, profile_seeds, 2000}});

}  // namespace
}  // namespace tern::fuzz
