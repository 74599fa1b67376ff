#include "cache/list.h"

#include <algorithm>
#include <new>

namespace cache {

void List::push_front(const tern::Vector<tern::String>& values) {
  newest_.append_range(values);
  // Not at one block, or pushing and popping by turns could seal and open it each time.
  if (newest_.size() >= 2 * kBlock) seal_blocks();
}

// The list changes only once all is allocated.
void List::seal_blocks() try {
  tern::Vector<Block> sealed;
  auto rest = newest_.begin();
  for (; newest_.end() - rest >= static_cast<ptrdiff_t>(2 * kBlock); rest += kBlock) {
    sealed.push_back(tern::Slice<tern::String>(rest, rest + kBlock));
  }
  tern::Vector<tern::String> newest(rest, newest_.end());
  blocks_.append_range(sealed);
  newest_ = std::move(newest);
} catch (const std::bad_alloc&) {
  return;  // The next push tries again.
}

tern::String List::pop_front() {
  if (newest_.empty()) {
    newest_.append_range(blocks_.back());
    blocks_.pop_back();
  }
  tern::String value = newest_.back();
  newest_.pop_back();
  return value;
}

tern::Vector<List::Block> List::range(size_t first, size_t end) const {
  // From here on, positions count from the back.
  const size_t low = size() - end;
  size_t high = size() - first;
  tern::Vector<Block> range;
  if (const size_t sealed = blocks_.size() * kBlock; high > sealed) {
    const size_t from = std::max(low, sealed);
    range.push_back(tern::Slice<tern::String>(newest_.begin() + (from - sealed), newest_.begin() + (high - sealed)));
    high = from;
  }
  while (high > low) {
    const size_t start = (high - 1) / kBlock * kBlock;
    const size_t from = std::max(low, start);
    range.push_back(blocks_[start / kBlock].sub(from - start, high - start));
    high = from;
  }
  return range;
}

}  // namespace cache
