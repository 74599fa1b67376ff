// A B-tree that copies the pages which a write changes, so that readers can keep old versions.
#include <tern/tern.h>

#include <algorithm>
#include <string>

#include "workload.h"

namespace bench {
namespace {

using tern::make;
using tern::Ptr;
using tern::Vector;

constexpr size_t kMaxKeys = 32;

struct Row {
  int64_t version;
  tern::String value;
};

// Each key is the lowest of its child, or that of its row.
struct Page {
  Vector<uint64_t> keys;
  Vector<Ptr<Page>> children;  // None in a leaf.
  Vector<Ptr<Row>> rows;

  size_t place_of(uint64_t key) const {
    return std::max<size_t>(std::ranges::upper_bound(keys, key) - keys.begin(), 1) - 1;
  }
};

template <typename T>
Vector<T> cut_upper_half(Vector<T>& all) {
  Vector<T> upper(all.begin() + std::ssize(all) / 2, all.end());
  all.resize(all.size() / 2);
  return upper;
}

void split_if_full(Page& parent, ptrdiff_t at) {
  Page& full = *parent.children[at];
  if (full.keys.size() <= kMaxKeys) return;
  const Ptr<Page> upper =
      make<Page>(cut_upper_half(full.keys), cut_upper_half(full.children), cut_upper_half(full.rows));
  parent.keys.insert(parent.keys.begin() + at + 1, upper->keys[0]);
  parent.children.insert(parent.children.begin() + at + 1, upper);
}

Ptr<Page> with(const Page& old, uint64_t key, const Ptr<Row>& row) {
  Ptr<Page> page = make<Page>(old);
  const auto at = static_cast<ptrdiff_t>(page->place_of(key));
  if (!page->children.empty()) {
    page->children[at] = with(*page->children[at], key, row);
    split_if_full(*page, at);
  } else if (page->keys[at] == key) {
    page->rows[at] = row;
  } else {
    page->keys.insert(page->keys.begin() + at + 1, key);
    page->rows.insert(page->rows.begin() + at + 1, row);
  }
  return page;
}

Ptr<Page> put(const Page& old_root, uint64_t key, const Ptr<Row>& row) {
  Ptr<Page> root = with(old_root, key, row);
  if (root->keys.size() <= kMaxKeys) return root;
  root = make<Page>(Vector<uint64_t>{0}, Vector<Ptr<Page>>{root});
  split_if_full(*root, 0);
  return root;
}

void scan(const Page& page, uint64_t from, size_t limit, Vector<Ptr<Row>>& found) {
  for (size_t at = page.place_of(from); at < page.keys.size() && found.size() < limit; ++at) {
    page.children.empty() ? found.push_back(page.rows[at]) : scan(*page.children[at], from, limit, found);
  }
}

uint64_t versioned_btree(Arguments args) {
  constexpr int64_t kVersions = 1024;
  Random random;
  const Timed timed;
  const Ptr<Page> first = make<Page>(Vector<uint64_t>{0}, Vector<Ptr<Page>>{}, Vector<Ptr<Row>>{make<Row>()});
  Vector<Ptr<Page>> versions(kVersions, first);
  uint64_t sum = 0;
  for (int64_t i = 1; i <= args[1]; ++i) {
    const Ptr<Row> row = make<Row>(i, "balance=" + std::to_string(random.below(1'000'000)));
    versions[i % kVersions] = put(*versions[(i - 1) % kVersions], mix(random.below(args[0])) >> 1, row);
    if (i % 4 != 0) continue;
    const Ptr<Page> snapshot = versions[random.below(kVersions)];
    Vector<Ptr<Row>> found;
    scan(*snapshot, random.next() >> 1, 8, found);
    for (const Ptr<Row>& each : found) sum += each->version + each->value.size();
  }
  return sum;
}

const Register kWorkloads{{"btree", "KEYS WRITES", versioned_btree}};

}  // namespace
}  // namespace bench
