#include "destroy/graph.h"

#include "mark/phase.h"
#include "tern/heap/cards.h"

namespace tern::gc {
namespace {

size_t index_in_span(const heap::Slot& slot) {
  return slot.mark - heap::marks_of(slot.page.first_page, slot.page.size_class);
}

bool is_recorded(uint8_t mark) { return mark == heap::kSuspect || mark == heap::kDying; }

}  // namespace

// One call of Graph::record.
class Recording {
 public:
  Recording(Graph& graph, Graph::KeepAlive keep_alive) : graph_(graph), keep_alive_(keep_alive) {}

  NodeId from(const void* value) {
    const heap::Slot slot = heap::find_slot(value);
    if (!slot || !is_unmarked(base::load_relaxed(*slot.mark), marked_)) return kNoNode;
    const NodeId node = make_node(slot);
    while (!graph_.untraced_.empty()) trace(graph_.untraced_.pop());
    return node;
  }

 private:
  using Label = Graph::Label;

  TERN_INLINE Label* label_of(const heap::Slot& slot) {
    Label* const label = graph_.find_label(slot);
    return label != nullptr ? label : label_span(slot);
  }

  [[gnu::noinline]] Label* label_span(const heap::Slot& slot) {
    const size_t page = slot.page.first_page;
    const size_t slots = heap::kSpanLayouts[slot.page.size_class].slots;
    const size_t first = std::max<size_t>(graph_.labels_.size(), 1);
    if (first + slots > UINT32_MAX || !graph_.span_labels_.reserve(page + 1) ||
        !graph_.labels_.reserve(first + slots) || !graph_.labelled_spans_.try_push(static_cast<uint32_t>(page))) {
      return nullptr;
    }
    if (page >= graph_.span_labels_.size()) graph_.span_labels_.append_zeros(page + 1 - graph_.span_labels_.size());
    graph_.span_labels_[page] = static_cast<uint32_t>(first);
    graph_.labels_.append_zeros(first + slots - graph_.labels_.size());
    return graph_.find_label(slot);
  }

  // False if a marker has come first. Its mark must stand.
  TERN_INLINE bool take(const heap::Slot& slot, heap::Mark colour = heap::kSuspect) {
    uint8_t mark = base::load_acquire(*slot.mark);
    if (is_recorded(mark)) return true;
    if (!is_unmarked(mark, marked_)) return false;
    if (markers_are_done_) {
      base::store_release<uint8_t>(*slot.mark, colour);
    } else if (!__atomic_compare_exchange_n(slot.mark, &mark, colour, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
      return false;
    }
    graph_.bytes_ += static_cast<int64_t>(slot.size());
    return true;
  }

  TERN_INLINE static uint8_t flags_of(const heap::Slot& slot) {
    if ((slot.page.flags & heap::kDestructors) == 0) return 0;
    const heap::Lane& lane = heap::Lane::of(slot);
    if (base::load_relaxed(reinterpret_cast<uint8_t&>(lane.life_of(slot.start))) != heap::kAlive) return 0;
    return Node::kHasDestructor | (lane.kind().member ? Node::kIsMember : 0);
  }

  NodeId give_up(const void* object) {
    keep_alive_(object);
    return kNoNode;
  }

  TERN_INLINE NodeId make_node(const heap::Slot& slot) {
    Label* const label = label_of(slot);
    if (label != nullptr && (*label & Graph::kIsNode) != 0) return *label & Graph::kNodeBits;
    const NodeId id = graph_.end();
    if (label == nullptr || (id >= graph_.node_capacity_ && !graph_.reserve_nodes(id + 1))) return give_up(slot.start);
    if (!take(slot)) return kNoNode;
    const NodeId split_from = std::exchange(*label, id | Graph::kIsNode) & Graph::kNodeBits;
    graph_.nodes_.push({slot.start, 0, 0});
    graph_.flags_.push(flags_of(slot));
    if (split_from != kNoNode) add_edge(split_from, id);
    if ((slot.page.flags & heap::kScanned) != 0 && !graph_.untraced_.try_push({id, split_from})) give_up(slot.start);
    return id;
  }

  TERN_INLINE void add_edge(NodeId from, NodeId to) {
    uint32_t& first = graph_.nodes_[from].first_edge;
    if (to == kNoNode || (first != 0 && graph_.edges_[first].to == to)) return;
    if (graph_.edges_.size() == UINT32_MAX || !graph_.edges_.try_push({to, first})) [[unlikely]] {
      give_up(graph_.nodes_[to].slot);
      return;
    }
    first = static_cast<uint32_t>(graph_.edges_.size() - 1);
  }

  TERN_INLINE void visit(const heap::Slot& slot, Graph::Untraced owner) {
    // Plain data owns nothing, and no cycle frees it while a destructor that is due can reach it.
    if (markers_are_done_ && (slot.page.flags & (heap::kScanned | heap::kDestructors)) == 0) {
      take(slot, heap::kDying);
      return;
    }
    Label* const label = label_of(slot);
    if (label == nullptr) return void(give_up(slot.start));
    if ((*label & Graph::kNodeBits) == owner.node) return;
    // Labels are taken over only once, or each of many splits could trace the same objects again.
    const bool inherits = *label != 0 && *label == owner.split_from;
    if (!inherits && (*label != 0 || flags_of(slot) != 0)) return add_edge(owner.node, make_node(slot));
    if (!take(slot)) return;
    *label = owner.node | (inherits ? Graph::kRelabelled : 0);
    if ((slot.page.flags & heap::kScanned) == 0) return;
    __builtin_prefetch(slot.start);
    if (!graph_.unscanned_.try_push({slot.start, slot.size()})) give_up(slot.start);
  }

  void trace(Graph::Untraced owner) {
    std::byte* const first = graph_.nodes_[owner.node].slot;
    for (Graph::Extent object{first, heap::find_slot(first).size()};; object = graph_.unscanned_.pop()) {
      for (size_t at = 0; at < object.size; at += sizeof(void*)) {
        const uintptr_t word = base::racy_load(object.start + at);
        if (word - base_ >= extent_ || word - reinterpret_cast<uintptr_t>(object.start) < object.size) continue;
        const heap::Slot slot = heap::find_slot(reinterpret_cast<const void*>(word));
        if (slot && is_unmarked(base::load_relaxed(*slot.mark), marked_)) visit(slot, owner);
      }
      if (graph_.unscanned_.empty()) return;
    }
  }

  Graph& graph_;
  Graph::KeepAlive keep_alive_;
  heap::Mark marked_ = current_mark();
  bool markers_are_done_ = phase == Phase::finishing;
  // What the arena gains later is fresh.
  uintptr_t base_ = heap::arena.base;
  size_t extent_ = heap::arena.size;
};

template <typename Visit>
void Graph::for_each_array(Visit visit) {
  visit(nodes_), visit(flags_), visit(edges_), visit(labels_), visit(span_labels_), visit(labelled_spans_);
  visit(untraced_), visit(unscanned_), visit(numbers_), visit(steps_), visit(work_list_), visit(last_owners_);
}

void Graph::prepare() {
  for_each_array([](auto& array) { static_cast<void>(array.reserve(1)); });
}

bool Graph::reserve_nodes(size_t count) {
  constexpr size_t kStep = 4096;  // As many as the smallest arrays hold.
  count = base::align_up(count, kStep);
  if (count > kNodeBits || !nodes_.reserve(count) || !flags_.reserve(count) || !numbers_.reserve(count) ||
      !steps_.reserve(count) || !work_list_.reserve(count) || !last_owners_.reserve(count)) {
    return false;
  }
  node_capacity_ = count;
  return true;
}

NodeId Graph::record(const void* value, KeepAlive keep_alive) {
  if (nodes_.empty()) [[unlikely]] {
    if (!reserve_nodes(1) || !edges_.try_push({})) return keep_alive(value), kNoNode;
    nodes_.push({});
    flags_.push(0);
  }
  return Recording(*this, keep_alive).from(value);
}

Graph::Label* Graph::find_label(const heap::Slot& slot) const {
  const size_t page = slot.page.first_page;
  if (page >= span_labels_.size() || span_labels_[page] == 0) return nullptr;
  return &labels_[span_labels_[page] + index_in_span(slot)];
}

NodeId Graph::leader_at(const heap::Slot& slot) const {
  const Label* const label = slot ? find_label(slot) : nullptr;
  return label != nullptr && *label != 0 ? leader_of(*label & kNodeBits) : kNoNode;
}

bool Graph::note_owner(NodeId node, uint32_t owner) {
  if (last_owners_.empty()) last_owners_.append_zeros(end());
  return std::exchange(last_owners_[node], owner) != owner;
}

bool Graph::add_late_edge(NodeId from, NodeId to) {
  if (edges_.size() == UINT32_MAX || !edges_.reserve(edges_.size() + 1)) return false;
  if (!note_owner(to, from)) return true;
  edges_.push({to, std::exchange(nodes_[from].first_edge, static_cast<uint32_t>(edges_.size()))});
  ++nodes_[to].owners;
  return true;
}

int64_t Graph::settle_marks(heap::Mark marked, NodeId first_dying) const {
  size_t dead_bytes = 0;
  for (const uint32_t page : labelled_spans_.items()) {
    const heap::SizeClass size_class = heap::page_entry(page).size_class;
    const heap::SpanLayout& layout = heap::kSpanLayouts[size_class];
    heap::ManagedSpan& span = heap::arena.spans[page].managed;
    uint8_t* const marks = heap::marks_of(page, size_class);
    const bool is_scanned = (heap::page_entry(page).flags & heap::kScanned) != 0;
    const std::byte* const start = heap::arena.spans[page].start();
    const size_t size = size_class != heap::kLarge ? layout.size : span.object_size;
    const Label* const labels = &labels_[span_labels_[page]];
    for (size_t slot = 0; slot < layout.slots; ++slot) {
      if (labels[slot] == 0) continue;
      const NodeId node = labels[slot] & kNodeBits;
      const bool is_dead = marks[slot] == heap::kSuspect && (flags_[leader_of(node)] & Node::kDead) != 0;
      __atomic_store_n(&marks[slot], is_dead ? heap::kYoung : marked, __ATOMIC_RELAXED);
      if (is_dead) dead_bytes += size;
      span.has_old = span.has_old || !is_dead;
      // The graph does not show its plain data, which is young. A minor cycle finds that only by the card.
      if (!is_dead && node >= first_dying && is_scanned) heap::stamp_cards(start + slot * size, size);
    }
  }
  return static_cast<int64_t>(dead_bytes);
}

void Graph::clear() {
  for (const uint32_t page : labelled_spans_.items()) span_labels_[page] = 0;
  const size_t pages = span_labels_.size();
  for_each_array([](auto& array) { array.truncate(0); });
  span_labels_.truncate(pages);
  bytes_ = 0;
}

void Graph::release_memory() {
  for_each_array([](auto& array) { array.release(); });
  node_capacity_ = 0;
}

}  // namespace tern::gc
