// An incremental build. Each round reloads a package, and brings one target up to date with all that it depends on.
#include <tern/tern.h>

#include <string>
#include <unordered_set>

#include "workload.h"

namespace bench {
namespace {

using tern::make;
using tern::Ptr;
using tern::String;
using tern::Vector;

constexpr int64_t kLayers = 5;
constexpr int64_t kTargetsPerPackage = 16;

struct Artifact {
  uint64_t digest;
  String command;
};

struct Target {
  String label;
  uint64_t source;
  Vector<String> dependencies;  // By label, since their packages may be reloaded.
  Ptr<Artifact> output;
};

class Workspace {
 public:
  explicit Workspace(int64_t width) : width_(width) {
    for (int64_t package = 0; package < kLayers * width; ++package) load(package);
  }

  uint64_t edit_and_build() {
    load(random_.below(kLayers * width_));
    std::unordered_set<Ptr<Target>> checked;
    const uint64_t digest = build(any_label((kLayers - 1) * width_ + random_.below(width_)), checked)->digest;
    return digest + checked.size();
  }

 private:
  static String label(int64_t package, int64_t target) {
    return "//src/package" + std::to_string(package) + ":target" + std::to_string(target);
  }
  String any_label(int64_t package) { return label(package, random_.below(kTargetsPerPackage)); }

  // A package depends on a few of the layer below.
  void load(int64_t package) {
    for (int64_t i = 0; i < kTargetsPerPackage; ++i) {
      const Ptr<Target> target = make<Target>(label(package, i), random_.next());
      for (int64_t count = package < width_ ? 0 : 1 + random_.below(5); count > 0; --count) {
        target->dependencies.push_back(
            any_label((package / width_ - 1) * width_ + (package + random_.below(8)) % width_));
      }
      targets_.insert_or_assign(target->label, target);
    }
  }

  Ptr<Artifact> build(const String& name, std::unordered_set<Ptr<Target>>& checked) {
    const Ptr<Target> target = targets_.at(name);
    if (!checked.insert(target).second) return target->output;
    Vector<Ptr<Artifact>> inputs;
    for (const String& dependency : target->dependencies) inputs.push_back(build(dependency, checked));
    uint64_t digest = target->source;
    for (const Ptr<Artifact>& input : inputs) digest = mix(digest + input->digest + input->command.size());
    if (!target->output || target->output->digest != digest) {
      std::string command = "cc -O2 -o ";
      command += target->label;
      for (const String& dependency : target->dependencies) command.append(" ").append(dependency);
      target->output = make<Artifact>(digest, command);
    }
    return target->output;
  }

  int64_t width_;
  Random random_;
  tern::Map<String, Ptr<Target>> targets_;
};

uint64_t build_graph(Arguments args) {
  const Timed timed;
  Workspace workspace(args[0]);
  uint64_t sum = 0;
  for (int64_t round = 0; round < args[1]; ++round) sum += workspace.edit_and_build();
  return sum;
}

const Register kWorkloads{{"build-graph", "PACKAGES_PER_LAYER ROUNDS", build_graph}};

}  // namespace
}  // namespace bench
