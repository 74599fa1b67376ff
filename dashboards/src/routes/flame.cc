#include "routes/flame.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <unordered_map>
#include <vector>

#include "tern/analysis/profile_top.h"
#include "tern/analysis/size_row.h"
#include "tern/support/error.h"
#include "tern/support/frames.h"
#include "tern/support/text.h"
#include "tern/v1/pprof.pb.h"

namespace tern::dashboards {
namespace {

namespace pprof = v1::pprof;

constexpr int64_t kSmallestShare = 2000;
constexpr size_t kDeepest = 256;

[[noreturn]] void refuse() { throw support::Error("the agent sent a malformed profile", std::errc::bad_message); }

using Place = std::pair<std::string_view, int64_t>;  // A file and a line.

struct Function {
  std::string name;
  std::string file;
};

struct Node {
  int64_t value = 0;
  std::map<Place, int64_t> places;  // What `value` is made of.
  std::map<std::string_view, Node> callees;
};

// Gives each text one index in a list.
class Interner {
 public:
  explicit Interner(google::protobuf::RepeatedPtrField<std::string>& list) : list_(list) {}

  int operator()(std::string_view text) {
    const auto [id, is_new] = ids_.try_emplace(text, list_.size());
    if (is_new) list_.Add(std::string(text));
    return id->second;
  }

 private:
  google::protobuf::RepeatedPtrField<std::string>& list_;
  std::unordered_map<std::string_view, int> ids_;
};

void flatten(const Node& parent, uint32_t depth, v1::Flame& flame, Interner& name_id, Interner& file_id) {
  std::vector<const std::pair<const std::string_view, Node>*> callees;
  for (const auto& callee : parent.callees) {
    if (callee.second.value >= flame.total() / kSmallestShare) callees.push_back(&callee);
  }
  std::ranges::sort(callees, {}, [](const auto* callee) { return std::pair(-callee->second.value, callee->first); });
  for (const auto* callee : callees) {
    const auto& [file, line] =
        std::ranges::max_element(callee->second.places, {}, &std::pair<const Place, int64_t>::second)->first;
    v1::Flame::Node& node = *flame.add_nodes();
    node.set_name(name_id(callee->first));
    node.set_file(file_id(file));
    node.set_line(line);
    node.set_depth(depth);
    node.set_value(callee->second.value);
    flatten(callee->second, depth + 1, flame, name_id, file_id);
  }
}

void add_size_classes(const pprof::Profile& profile, const std::vector<std::string>& strings, int type,
                      v1::Flame& flame) {
  std::map<uint64_t, v1::SizeClass> classes;
  for (const pprof::Sample& sample : profile.sample()) {
    uint64_t size = 0;
    bool is_malloc = false;
    for (const pprof::Label& label : sample.label()) {
      size = std::max<uint64_t>(size, std::clamp<int64_t>(label.num(), 0, int64_t{1} << 62));
      is_malloc = is_malloc || (label.num() == 0 && strings.at(label.str()) == "malloc");
    }
    if (size == 0 || type >= sample.value_size() || sample.value(type) <= 0) continue;
    v1::SizeClass& sum = classes[analysis::size_row_of(size)];
    is_malloc ? sum.set_malloc_bytes(sum.malloc_bytes() + sample.value(type))
              : sum.set_managed_bytes(sum.managed_bytes() + sample.value(type));
  }
  for (const auto& [size, sum] : classes) (*flame.add_size_classes() = sum).set_size(size);
}

v1::Flame draw(const pprof::Profile& profile) try {
  const std::vector<std::string> strings(profile.string_table().begin(), profile.string_table().end());
  std::unordered_map<uint64_t, Function> functions;
  for (const pprof::Function& function : profile.function()) {
    functions[function.id()] = {support::valid_utf8(support::function_name(strings.at(function.name()))),
                                support::valid_utf8(strings.at(function.filename()))};
  }
  std::unordered_map<uint64_t, const pprof::Location*> locations;
  for (const pprof::Location& location : profile.location()) locations[location.id()] = &location;
  int type = profile.sample_type_size() - 1;
  for (int i = 0; i < profile.sample_type_size(); ++i) {
    if (profile.sample_type(i).type() == profile.default_sample_type()) type = i;
  }

  Node root;
  size_t frames = 0;
  size_t most_too_deep = 0;
  for (const pprof::Sample& sample : profile.sample()) {
    if (type >= sample.value_size() || sample.value(type) <= 0) continue;
    if (sample.value(type) > INT64_MAX - root.value) refuse();  // No other sum is larger.
    std::vector<const pprof::Line*> stack;
    for (const uint64_t id : sample.location_id()) {
      for (const pprof::Line& line : locations.at(id)->line()) stack.push_back(&line);
    }
    Node* node = &root;
    node->value += sample.value(type);
    for (size_t depth = 0; depth < std::min(stack.size(), kDeepest); ++depth) {
      const pprof::Line& line = *stack[stack.size() - 1 - depth];
      const Function& function = functions.at(line.function_id());
      node = &node->callees[function.name];
      if (node->value == 0) ++frames;
      node->value += sample.value(type);
      node->places[{function.file, line.line()}] += sample.value(type);
    }
    most_too_deep = std::max(most_too_deep, stack.size() - std::min(stack.size(), kDeepest));
  }
  v1::Flame flame;
  flame.set_total(root.value);
  flame.set_unit(support::valid_utf8(strings.at(profile.sample_type(type).unit())));
  for (const int64_t comment : profile.comment()) flame.add_notes(support::valid_utf8(strings.at(comment)));
  Interner name_id(*flame.mutable_names());
  Interner file_id(*flame.mutable_files());
  file_id("");
  flatten(root, 0, flame, name_id, file_id);
  flame.set_omitted_frames(frames + most_too_deep - flame.nodes_size());
  flame.set_duration_ns(profile.duration_nanos());
  add_size_classes(profile, strings, type, flame);
  return flame;
} catch (const std::out_of_range&) {
  refuse();  // It refers to a string, a function or a location that it lacks.
}

}  // namespace

v1::Flame to_flame(const std::string& file) {
  v1::Flame flame = draw(analysis::read_pprof(file));
  flame.set_pprof_base64(absl::Base64Escape(file));
  return flame;
}

}  // namespace tern::dashboards
