import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.concurrent.atomic.AtomicLong;

/** The Java twins of workloads in ../cpp. The clock starts in main, so it covers compilation but not start-up. */
public final class Workloads {
  public static void main(String[] words) throws InterruptedException {
    int[] args = Arrays.stream(words).skip(1).mapToInt(Integer::parseInt).toArray();
    var system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
    long cpu = system.getProcessCpuTime();
    long start = System.nanoTime();
    long checksum = switch (words[0]) {
      case "binary-trees" -> binaryTrees(args[0], args[1]);
      case "gcbench" -> gcBench(args[0]);
      case "splay" -> splayChurn(args[0], args[1]);
      case "parser" -> parseAndKeep(args[0], args[1]);
      case "string-cache" -> stringCache(args[0], args[1]);
      case "ring" -> messageRing(args[0], args[1]);
      case "persistent-map" -> persistentMap(args[0], args[1]);
      case "graph" -> rewireGraph(args[0], args[1]);
      case "documents" -> new Documents().run(args[0], args[1]);
      case "btree" -> BTree.run(args[0], args[1]);
      case "broker" -> new Broker().run(args[0], args[1]);
      case "build-graph" -> new BuildGraph(args[0]).run(args[1]);
      default -> throw new IllegalArgumentException("no workload is called " + words[0]);
    };
    double wall = (System.nanoTime() - start) * 1e-9;
    System.out.println("cpu=" + (system.getProcessCpuTime() - cpu) * 1e-9);
    System.out.println("wall=" + wall);
    System.out.println("checksum=" + Long.toUnsignedString(checksum));
  }

  static long mix(long x) {
    x = (x ^ x >>> 30) * 0xbf58476d1ce4e5b9L;
    x = (x ^ x >>> 27) * 0x94d049bb133111ebL;
    return x ^ x >>> 31;
  }

  static final class SplitMix {
    long state;

    long next() { return mix(state += 0x9e3779b97f4a7c15L); }

    int below(int limit) { return (int) ((next() >>> 32) * limit >>> 32); }
  }

  record Tree(Tree left, Tree right) {
    static Tree build(int depth) {
      return depth == 0 ? new Tree(null, null) : new Tree(build(depth - 1), build(depth - 1));
    }

    long count() { return left == null ? 1 : 1 + left.count() + right.count(); }
  }

  static long binaryTrees(int maxDepth, int workers) throws InterruptedException {
    var sum = new AtomicLong(Tree.build(maxDepth + 1).count());
    Tree longLived = Tree.build(maxDepth);
    for (int next = 4; next <= maxDepth; next += 2) {
      int depth = next;
      var threads = new Thread[workers];
      Arrays.setAll(threads, worker -> Thread.ofPlatform().start(() -> {
        long nodes = 0;
        for (int i = worker; i < 1 << (maxDepth - depth + 4); i += workers) nodes += Tree.build(depth).count();
        sum.addAndGet(nodes);
      }));
      for (Thread thread : threads) thread.join();
    }
    return sum.get() + longLived.count();
  }

  static final class WideTree {
    WideTree left, right;
    int i, j;

    WideTree(WideTree left, WideTree right) {
      this.left = left;
      this.right = right;
    }

    static WideTree bottomUp(int depth) {
      return depth == 0 ? new WideTree(null, null) : new WideTree(bottomUp(depth - 1), bottomUp(depth - 1));
    }

    WideTree populate(int depth) {
      if (depth > 0) {
        left = bottomUp(0);
        right = bottomUp(0);
        left.populate(depth - 1);
        right.populate(depth - 1);
      }
      return this;
    }

    long leftHeight() { return left == null ? 0 : 1 + left.leftHeight(); }

    long count() { return left == null ? 1 : 1 + left.count() + right.count(); }
  }

  static long gcBench(int maxDepth) {
    long sum = WideTree.bottomUp(maxDepth + 2).leftHeight();
    WideTree longLived = new WideTree(null, null).populate(maxDepth);
    var numbers = new double[500_000];
    for (int i = 0; i < numbers.length / 2; i++) numbers[i] = i / 2.0;
    for (int depth = 4; depth <= maxDepth; depth += 2) {
      int trees = 1 << (maxDepth - depth + 3);
      for (int i = 0; i < trees; i++) sum += new WideTree(null, null).populate(depth).leftHeight();
      for (int i = 0; i < trees; i++) sum += WideTree.bottomUp(depth).leftHeight();
    }
    return sum + longLived.count() + (long) numbers[1000];
  }

  record Payload(Payload left, Payload right, long[] data) {
    static Payload build(int depth, long key) {
      if (depth > 0) return new Payload(build(depth - 1, key), build(depth - 1, key), null);
      var data = new long[16];
      data[0] = key;
      return new Payload(null, null, data);
    }
  }

  static final class SplayNode {
    SplayNode left, right;
    Payload payload;
    long key;
  }

  static SplayNode splay(SplayNode root, long key) {
    var ends = new SplayNode();
    SplayNode smaller = ends, larger = ends;
    while (true) {
      boolean leftward = key < root.key;
      SplayNode child = leftward ? root.left : root.right;
      if (child != null && key < child.key == leftward) {
        if (leftward) {
          root.left = child.right;
          child.right = root;
        } else {
          root.right = child.left;
          child.left = root;
        }
        root = child;
        child = leftward ? root.left : root.right;
      }
      if (child == null) break;
      if (leftward) {
        larger = larger.left = root;
      } else {
        smaller = smaller.right = root;
      }
      root = child;
    }
    smaller.right = root.left;
    larger.left = root.right;
    root.left = ends.right;
    root.right = ends.left;
    return root;
  }

  static SplayNode splayInsert(SplayNode root, long key) {
    var node = new SplayNode();
    node.payload = Payload.build(5, key);
    node.key = key;
    if (root == null) return node;
    root = splay(root, key);
    if (key < root.key) {
      node.left = root.left;
      node.right = root;
      root.left = null;
    } else {
      node.right = root.right;
      node.left = root;
      root.right = null;
    }
    return node;
  }

  static long splayChurn(int nodes, int steps) {
    var random = new SplitMix();
    SplayNode root = null;
    for (int i = 0; i < nodes; i++) root = splayInsert(root, random.next() >>> 1);
    long sum = 0;
    for (int i = 0; i < steps; i++) {
      long key = random.next() >>> 1;
      root = splayInsert(root, key);
      if (root.left != null) {
        SplayNode dropped = splay(root.left, key);
        sum += dropped.key;
        root.left = dropped.left;
      } else {
        root = root.right;
      }
    }
    return sum;
  }

  static long messageRing(int slots, int messages) {
    var ring = new long[slots][];
    long sum = 0, longest = 0, last = System.nanoTime();
    for (int i = 0; i < messages; i++) {
      var message = new long[128];
      Arrays.fill(message, i);
      if (ring[i % slots] != null) sum += ring[i % slots][0];
      ring[i % slots] = message;
      if (i % 64 == 0) {
        long now = System.nanoTime();
        longest = Math.max(longest, now - last);
        last = now;
      }
    }
    System.out.println("longest_stall=" + longest * 1e-9);
    return sum;
  }

  record Expression(Expression left, Expression right, long number, char operation) {
    long evaluate() {
      return switch (operation) {
        case '+' -> left.evaluate() + right.evaluate();
        case '-' -> left.evaluate() - right.evaluate();
        case '*' -> left.evaluate() * right.evaluate();
        default -> number;
      };
    }
  }

  static StringBuilder generate(SplitMix random, int depth, StringBuilder text) {
    for (int terms = 2 + random.below(4); terms > 0; terms--) {
      if (depth > 0 && random.below(4) != 0) {
        generate(random, depth - 1, text.append('(')).append(')');
      } else {
        text.append(random.below(100));
      }
      if (terms > 1) text.append("+-*".charAt(random.below(3)));
    }
    return text;
  }

  static final class Parser {
    final byte[] text;
    int next;

    Parser(byte[] text) { this.text = text; }

    Expression sum() {
      Expression tree = product();
      while (text[next] == '+' || text[next] == '-') {
        char operation = (char) text[next++];
        tree = new Expression(tree, product(), 0, operation);
      }
      return tree;
    }

    Expression product() {
      Expression tree = atom();
      while (text[next] == '*') {
        next++;
        tree = new Expression(tree, atom(), 0, '*');
      }
      return tree;
    }

    Expression atom() {
      if (text[next] == '(') {
        next++;
        Expression inner = sum();
        next++;
        return inner;
      }
      long number = 0;
      while (text[next] >= '0' && text[next] <= '9') number = number * 10 + (text[next++] - '0');
      return new Expression(null, null, number, '\0');
    }
  }

  static long parseAndKeep(int keep, int parses) {
    var random = new SplitMix();
    var sources = new byte[61][];
    Arrays.setAll(sources, i -> generate(random, 5, new StringBuilder()).append('\0').toString().getBytes());
    var kept = new Expression[keep];
    long sum = 0;
    for (int i = 0; i < parses; i++) {
      Expression tree = new Parser(sources[i % sources.length]).sum();
      sum += tree.evaluate();
      if (i % 16 == 0) kept[i / 16 % keep] = tree;
    }
    for (Expression tree : kept) sum += tree == null ? 0 : tree.evaluate();
    return sum;
  }

  static long stringCache(int capacity, int requests) {
    var random = new SplitMix();
    var entries = new LinkedHashMap<String, byte[]>(16, 0.75f, true);
    long sum = 0;
    for (int i = 0; i < requests; i++) {
      int id = random.below(1 + random.below(capacity * 8));
      String key = "user:" + id;
      byte[] value = entries.get(key);
      if (value != null) {
        sum += value.length;
      } else {
        entries.put(key, new byte[64 + id % 256]);
      }
      if (entries.size() > capacity) entries.pollFirstEntry();
    }
    return sum;
  }

  record Version(Version left, Version right, long key, long value) {
    static Version with(Version map, long key, long value) {
      if (map == null) return new Version(null, null, key, value);
      if (key < map.key) return new Version(with(map.left, key, value), map.right, map.key, map.value);
      if (key > map.key) return new Version(map.left, with(map.right, key, value), map.key, map.value);
      return new Version(map.left, map.right, key, value);
    }

    static long total(Version map) { return map == null ? 0 : map.value + total(map.left) + total(map.right); }
  }

  static long persistentMap(int keys, int updates) {
    final int versions = 1024;
    var random = new SplitMix();
    var history = new Version[versions];
    for (int i = 1; i <= updates; i++) {
      history[i % versions] = Version.with(history[(i - 1) % versions], mix(random.below(keys)) >>> 1, i);
    }
    return Version.total(history[0]) + Version.total(history[versions / 2]);
  }

  /** The edges are fields, because an array would be a second object. */
  static final class Vertex {
    Vertex first, second, third;
    long id;
  }

  static long rewireGraph(int size, int steps) {
    var random = new SplitMix();
    var vertices = new Vertex[size];
    Arrays.setAll(vertices, i -> new Vertex());
    long sum = 0;
    for (int step = 0; step < steps; step++) {
      var fresh = new Vertex();
      fresh.id = step;
      fresh.first = vertices[random.below(size)];
      fresh.second = vertices[random.below(size)];
      fresh.third = vertices[random.below(size)];
      int slot = random.below(size);
      Vertex retired = vertices[slot];
      sum += retired.id;
      retired.first = retired.second = retired.third = null;
      vertices[slot] = fresh;
      Vertex source = vertices[random.below(size)];
      switch (step % 3) {
        case 0 -> source.first = fresh;
        case 1 -> source.second = fresh;
        default -> source.third = fresh;
      }
    }
    for (Vertex vertex : vertices) sum += vertex.first == null ? 0 : vertex.first.id;
    return sum;
  }
}
