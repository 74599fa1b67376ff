import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** The twin of ../cpp/programs/build_graph.cc. */
final class BuildGraph {
  static final int LAYERS = 5;
  static final int TARGETS_PER_PACKAGE = 16;

  record Artifact(long digest, String command) {}

  static final class Target {
    String label;
    long source;
    final List<String> dependencies = new ArrayList<>();
    Artifact output;
  }

  final int width;
  final Workloads.SplitMix random = new Workloads.SplitMix();
  final Map<String, Target> targets = new HashMap<>();

  BuildGraph(int width) { this.width = width; }

  static String label(int pkg, int target) { return "//src/package" + pkg + ":target" + target; }

  String anyLabel(int pkg) { return label(pkg, random.below(TARGETS_PER_PACKAGE)); }

  void load(int pkg) {
    for (int i = 0; i < TARGETS_PER_PACKAGE; i++) {
      var target = new Target();
      target.label = label(pkg, i);
      target.source = random.next();
      for (int count = pkg < width ? 0 : 1 + random.below(5); count > 0; count--) {
        target.dependencies.add(anyLabel((pkg / width - 1) * width + (pkg + random.below(8)) % width));
      }
      targets.put(target.label, target);
    }
  }

  Artifact build(String name, Set<Target> checked) {
    Target target = targets.get(name);
    if (!checked.add(target)) return target.output;
    var inputs = new ArrayList<Artifact>();
    for (String dependency : target.dependencies) inputs.add(build(dependency, checked));
    long digest = target.source;
    for (Artifact input : inputs) digest = Workloads.mix(digest + input.digest + input.command.length());
    if (target.output == null || target.output.digest != digest) {
      var command = new StringBuilder("cc -O2 -o ").append(target.label);
      for (String dependency : target.dependencies) command.append(' ').append(dependency);
      target.output = new Artifact(digest, command.toString());
    }
    return target.output;
  }

  long run(int rounds) {
    for (int pkg = 0; pkg < LAYERS * width; pkg++) load(pkg);
    long sum = 0;
    for (int round = 0; round < rounds; round++) {
      load(random.below(LAYERS * width));
      var checked = new HashSet<Target>();
      sum += build(anyLabel((LAYERS - 1) * width + random.below(width)), checked).digest + checked.size();
    }
    return sum;
  }
}
