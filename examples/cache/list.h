// A list whose ranges share its storage, so that a reply costs little however long it is and however slowly it is read.
#pragma once

#include <tern/tern.h>

namespace cache {

class List {
 public:
  // Elements that never change. The front of the list is the back of a block.
  using Block = tern::Slice<const tern::String>;

  explicit List(const tern::Vector<tern::String>& values) { push_front(values); }

  size_t size() const { return blocks_.size() * kBlock + newest_.size(); }

  // The last of `values` becomes the front.
  void push_front(const tern::Vector<tern::String>& values);
  // The list must not be empty.
  tern::String pop_front();
  // The elements from `first` up to but not including `end`, with the block nearest to the front first.
  tern::Vector<Block> range(size_t first, size_t end) const;

 private:
  static constexpr size_t kBlock = 256;  // A range takes 16 bytes for each block, and copies at most two.

  void seal_blocks();

  tern::Vector<Block> blocks_;
  tern::Vector<tern::String> newest_;
};

}  // namespace cache
