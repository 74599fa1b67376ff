#include <absl/strings/escaping.h>
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "profile/profile.h"
#include "tern/sched/internal/profiling.h"
#include "tern/support/error.h"
#include "tern/v1/pprof.pb.h"

namespace tern::agent {
namespace {

namespace pprof = v1::pprof;

class Builder {
 public:
  explicit Builder(const Profile& profile) {
    string("");
    for (const Profile::Type& type : profile.types) fill(*out_.add_sample_type(), type);
    fill(*out_.mutable_period_type(), profile.period_type);
    out_.set_period(profile.period);
    out_.set_time_nanos(profile.unix_time);
    out_.set_duration_nanos(profile.duration);
    if (profile.kind == ProfileKind::allocs) out_.set_default_sample_type(string("alloc_space"));
    for (const std::string& note : profile.notes) out_.add_comment(string(note));
    for (const Mapping& mapping : symbols_.code().mappings()) add(mapping);
    for (const Profile::Sample& sample : profile.samples) add(profile, sample);
  }

  const pprof::Profile& message() const { return out_; }

 private:
  int64_t string(const std::string& text) {
    const auto [entry, is_new] = strings_.try_emplace(text, out_.string_table_size());
    if (is_new) out_.add_string_table(text);
    return entry->second;
  }

  void fill(pprof::ValueType& out, const Profile::Type& type) {
    out.set_type(string(type.name));
    out.set_unit(string(type.unit));
  }

  // The flags keep the tool from looking for the binary.
  void add(const Mapping& mapping) {
    pprof::Mapping& out = *out_.add_mapping();
    out.set_id(out_.mapping_size());
    out.set_memory_start(mapping.segment.start);
    out.set_memory_limit(mapping.segment.end);
    out.set_file_offset(mapping.segment.file_offset);
    out.set_filename(string(mapping.file->path));
    out.set_build_id(string(absl::BytesToHexString(mapping.file->build_id)));
    out.set_has_functions(true);
    out.set_has_filenames(true);
    out.set_has_line_numbers(true);
    out.set_has_inline_frames(true);
  }

  void add(const Profile& profile, const Profile::Sample& sample) {
    pprof::Sample& out = *out_.add_sample();
    for (size_t i = 0; i < profile.types.size(); ++i) out.add_value(sample.values[i]);
    const std::vector<const Frame*> frames = symbols_.frames(sample.stack->frames(), profile.hide);
    for (auto first = frames.begin(); first != frames.end();) {
      const auto end = std::find_if(first + 1, frames.end(), [](const Frame* frame) { return frame->depth == 0; });
      out.add_location_id(location({first, end}));
      first = end;
    }
    const bool is_malloc = sample.object_size != 0 && sample.stack->label().empty();
    if (const std::string text = is_malloc ? "malloc" : sample.label(); !text.empty()) {
      add_label(out, sample.label_key, text);
    }
    for (const auto& [key, value] : sched::decode_labels(sample.user_labels)) add_label(out, key, value);
    if (sample.object_size != 0) {
      pprof::Label& label = *out.add_label();
      label.set_key(string("bytes"));
      label.set_num(sample.object_size);
    }
  }

  void add_label(pprof::Sample& out, std::string_view key, std::string_view value) {
    pprof::Label& label = *out.add_label();
    label.set_key(string(std::string(key)));
    label.set_str(string(std::string(value)));
  }

  // `frames` are at one address.
  uint64_t location(std::span<const Frame* const> frames) {
    const auto [entry, is_new] = locations_.try_emplace({frames.front(), frames.size()}, out_.location_size() + 1);
    if (!is_new) return entry->second;
    pprof::Location& out = *out_.add_location();
    out.set_id(entry->second);
    out.set_address(frames.front()->address);
    if (const Mapping* mapping = symbols_.code().mapping_of(out.address())) {
      out.set_mapping_id(mapping - symbols_.code().mappings().data() + 1);
    }
    for (const Frame* frame : frames) {
      pprof::Line& line = *out.add_line();
      line.set_function_id(function(*frame));
      line.set_line(frame->line);
    }
    return entry->second;
  }

  uint64_t function(const Frame& frame) {
    const std::pair key(string(support::untagged_symbol(frame.symbol)), string(frame.file));
    const auto [entry, is_new] = functions_.try_emplace(key, out_.function_size() + 1);
    if (!is_new) return entry->second;
    pprof::Function& out = *out_.add_function();
    out.set_id(entry->second);
    out.set_name(string(support::plain_name(frame.name)));
    // The tool would shorten a name that is given twice.
    if (frame.symbol.starts_with("_Z")) out.set_system_name(key.first);
    out.set_filename(key.second);
    return entry->second;
  }

  pprof::Profile out_;
  Symbols symbols_;
  std::unordered_map<std::string, int64_t> strings_;
  std::map<std::pair<const Frame*, size_t>, uint64_t> locations_;
  std::map<std::pair<int64_t, int64_t>, uint64_t> functions_;
};

}  // namespace

std::string to_pprof(const Profile& profile) {
  std::string file;
  google::protobuf::io::StringOutputStream plain(&file);
  google::protobuf::io::GzipOutputStream zipped(&plain);
  if (!Builder(profile).message().SerializeToZeroCopyStream(&zipped) || !zipped.Close()) {
    throw support::Error("the profile cannot be encoded: it is over 2 GiB, or zlib has run out of memory");
  }
  return file;
}

}  // namespace tern::agent
