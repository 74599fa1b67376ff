import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The twin of ../cpp/programs/btree.cc. Its pages have arrays, because a list would box each key. */
final class BTree {
  static final int MAX_KEYS = 32;

  record Row(long version, String value) {}

  static final class Page {
    long[] keys;
    Page[] children;  // Null in a leaf.
    Row[] rows;  // Only in a leaf.

    Page(long[] keys, Page[] children, Row[] rows) {
      this.keys = keys;
      this.children = children;
      this.rows = rows;
    }

    Page part(int from, int to) {
      return new Page(Arrays.copyOfRange(keys, from, to), children == null ? null : Arrays.copyOfRange(children, from, to),
          rows == null ? null : Arrays.copyOfRange(rows, from, to));
    }

    int placeOf(long key) {
      int at = Arrays.binarySearch(keys, key);
      return at >= 0 ? at : Math.max(-at - 1, 1) - 1;
    }

    void insertKey(int at, long key) {
      keys = Arrays.copyOf(keys, keys.length + 1);
      System.arraycopy(keys, at, keys, at + 1, keys.length - at - 1);
      keys[at] = key;
    }

    void splitIfFull(int at) {
      Page full = children[at];
      int size = full.keys.length;
      if (size <= MAX_KEYS) return;
      children[at] = full.part(0, size / 2);
      insertKey(at + 1, full.keys[size / 2]);
      children = inserted(children, at + 1, full.part(size / 2, size));
    }

    Page with(long key, Row row) {
      Page page = part(0, keys.length);
      int at = placeOf(key);
      if (children != null) {
        page.children[at] = children[at].with(key, row);
        page.splitIfFull(at);
      } else if (keys[at] == key) {
        page.rows[at] = row;
      } else {
        page.insertKey(at + 1, key);
        page.rows = inserted(page.rows, at + 1, row);
      }
      return page;
    }

    Page put(long key, Row row) {
      Page root = with(key, row);
      if (root.keys.length <= MAX_KEYS) return root;
      root = new Page(new long[] {0}, new Page[] {root}, null);
      root.splitIfFull(0);
      return root;
    }

    void scan(long from, int limit, List<Row> found) {
      for (int at = placeOf(from); at < keys.length && found.size() < limit; at++) {
        if (children == null) {
          found.add(rows[at]);
        } else {
          children[at].scan(from, limit, found);
        }
      }
    }
  }

  static <T> T[] inserted(T[] old, int at, T value) {
    T[] all = Arrays.copyOf(old, old.length + 1);
    System.arraycopy(old, at, all, at + 1, old.length - at);
    all[at] = value;
    return all;
  }

  static long run(int keys, int writes) {
    final int count = 1024;
    var random = new Workloads.SplitMix();
    var versions = new Page[count];
    Arrays.fill(versions, new Page(new long[] {0}, null, new Row[] {new Row(0, "")}));
    long sum = 0;
    for (int i = 1; i <= writes; i++) {
      var row = new Row(i, "balance=" + random.below(1_000_000));
      versions[i % count] = versions[(i - 1) % count].put(Workloads.mix(random.below(keys)) >>> 1, row);
      if (i % 4 != 0) continue;
      Page snapshot = versions[random.below(count)];
      var found = new ArrayList<Row>();
      snapshot.scan(random.next() >>> 1, 8, found);
      for (Row each : found) sum += each.version + each.value.length();
    }
    return sum;
  }
}
