// Rewires a shared graph from goroutines and plain threads, and checks it against a model that holds no pointers.
//
//   gc_stress SECONDS SEED [no-barrier]
//
// Run it with GOGC=1 and GODEBUG=gccheckmark=1,clobberfree=1. With no-barrier it must fail.
#include <algorithm>
#include <any>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "tern/base/fatal.h"
#include "tern/gc/testing.h"
#include "tern/gc/weak.h"
#include "tern/tern.h"

namespace {

using tern::Ptr;
using Id = uint64_t;

constexpr size_t kEdges = 3;
constexpr size_t kStripes = 64;
constexpr size_t kTargetNodes = 5000;
constexpr int kGoroutines = 6;
constexpr int kThreads = 2;
constexpr int kStepsPerRound = 3000;

// A node keeps its edges in an array, unless it is one of the kinds below.
struct Node {
  Node() = default;
  explicit Node(Ptr<Node>& (*find)(Node&, size_t)) : find_edge(find) {}

  Ptr<Node>& edge(size_t index) { return find_edge != nullptr ? find_edge(*this, index) : edges[index]; }

  Id id = 0;
  Ptr<Id> payload;  // A pointer-free object that repeats the id.
  std::array<Ptr<Node>, kEdges> edges;
  Ptr<Node>& (*find_edge)(Node&, size_t) = nullptr;
};
struct WideNode : Node {
  char padding[1500];
};
struct LargeNode : Node {
  char padding[40'000];
};
// Spoils its id when it is destroyed, and reads what it reaches.
struct MortalNode : Node {
  ~MortalNode() {
    TERN_CHECK(*payload == id);
    id = 0;
  }
};

// Each of these finds an edge in a standard container, after moving its raw links about without storing the edge.
using Edge = std::pair<const size_t, Ptr<Node>>;

template <typename Map>
Ptr<Node>& shuffle_and_find(Map& map, size_t index) {
  auto node = map.extract(index);
  Map aside;
  aside.merge(map);
  aside.insert(std::move(node));
  map = std::move(aside);
  return map[index];
}
Ptr<Node>& shuffle_and_find(std::list<Edge>& list, size_t index) {
  while (list.size() < kEdges) list.emplace_back(list.size(), nullptr);
  std::list<Edge> aside;
  aside.splice(aside.end(), list, std::ranges::find(list, index, &Edge::first));
  list.splice(list.begin(), aside);
  return list.front().second;
}
Ptr<Node>& shuffle_and_find(std::deque<Edge>& deque, size_t index) {
  while (deque.size() < kEdges) deque.emplace_back(deque.size(), nullptr);
  deque = std::deque<Edge>(std::move(deque));
  return deque[index].second;
}
Ptr<Node>& shuffle_and_find(std::vector<Edge>& vector, size_t index) {
  while (vector.size() <= index) vector.emplace_back(vector.size(), nullptr);
  return vector[index].second;
}

template <typename Container>
struct ContainerNode : Node {
  ContainerNode() : Node(&find) {}
  static Ptr<Node>& find(Node& node, size_t index) {
    return shuffle_and_find(static_cast<ContainerNode&>(node).container, index);
  }

  Container container;
};

template <typename... Containers>
Ptr<Node> make_container_node(unsigned dice) {
  constexpr std::array kMakers{+[]() -> Ptr<Node> { return tern::make<ContainerNode<Containers>>(); }...};
  return kMakers[dice % kMakers.size()]();
}

// A reference, and what the model says it leads to.
struct Ref {
  Ptr<Node> node;
  Id id = 0;
};

void verify(const Node* node, Id id) {
  const bool right = node == nullptr ? id == 0
                                     : tern::gc::testing::is_allocated(node) && node->id == id &&
                                           tern::gc::testing::is_allocated(node->payload.get()) && *node->payload == id;
  if (!right) tern::base::fatal("the graph differs from the model: node %lu was lost", id);
}

// A chain of these holds nodes from behind unmanaged blocks. Each destructor checks what it owns, which must outlive
// it.
class Link {
 public:
  Link(Ref ref, const Ptr<Link>& next, unsigned dice) : ref_(std::make_unique<Ref>(std::move(ref))) {
    if (dice % 3 == 0) {
      next_ = [next] { return next; };
    } else if (dice % 3 == 1) {
      next_ = [boxed = std::make_shared<Ptr<Link>>(next)] { return *boxed; };
    } else {
      next_ = [any = std::any(std::pair(next, next))] {
        return std::any_cast<std::pair<Ptr<Link>, Ptr<Link>>>(any).first;
      };
    }
  }
  ~Link() {
    check();
    if (const Ptr<Link> owned = next()) owned->check();
    is_alive_ = false;
  }

  void check() const {
    if (!tern::gc::testing::is_allocated(this) || !is_alive_)
      tern::base::fatal("the graph differs from the model: a link was lost");
    verify(ref_->node.get(), ref_->id);
  }
  Ptr<Link> next() const { return next_(); }

 private:
  std::unique_ptr<Ref> ref_;
  std::function<Ptr<Link>()> next_;
  std::atomic<bool> is_alive_ = true;
};

class Graph {
 public:
  Graph() {
    for (Ref& root : roots_) root = create(0);
  }

  Ref create(unsigned dice) {
    const Id id = ++last_id_;
    Ptr<Node> node;
    if (dice % 1024 == 1) {
      node = tern::make<LargeNode>();
    } else if (dice % 16 == 2) {
      node = tern::make<WideNode>();
    } else if (dice % 16 == 3) {
      node = tern::make<MortalNode>();
    } else if (dice % 16 >= 12) {
      node = make_container_node<std::map<size_t, Ptr<Node>>, std::unordered_map<size_t, Ptr<Node>>, std::list<Edge>,
                                 std::deque<Edge>, std::vector<Edge>>(dice / 16);
    } else {
      node = tern::make<Node>();
    }
    node->id = id;
    node->payload = tern::make<Id>(id);
    const std::lock_guard guard(stripe(id).lock);
    stripe(id).edges[id] = {};
    return {node, id};
  }

  const Ref& root(size_t index) const { return roots_[index % roots_.size()]; }

  Ref read(const Ref& from, size_t edge) {
    const std::lock_guard guard(stripe(from.id).lock);
    Ref to{from.node->edge(edge), stripe(from.id).edges.at(from.id)[edge]};
    verify(to.node.get(), to.id);
    return to;
  }

  void exchange(const Ref& from, size_t edge, Ref& with) {
    const std::lock_guard guard(stripe(from.id).lock);
    swap(from.node->edge(edge), with.node);
    std::swap(stripe(from.id).edges.at(from.id)[edge], with.id);
    verify(with.node.get(), with.id);
  }

  // Cuts an edge without a barrier ever seeing its target, which only the caller's raw pointer then holds.
  Node* cut(const Ref& from, size_t edge, Id& id) {
    const std::lock_guard guard(stripe(from.id).lock);
    Node* raw = from.node->edge(edge).get();
    from.node->edge(edge) = nullptr;
    id = std::exchange(stripe(from.id).edges.at(from.id)[edge], 0);
    return raw;
  }

  // With no worker running: compares everything reachable, and forgets the rest. Returns the number of nodes.
  size_t audit() {
    std::array<std::unordered_map<Id, std::array<Id, kEdges>>, kStripes> reached;
    std::vector<Ref> pending(roots_.begin(), roots_.end());
    size_t count = 0;
    while (!pending.empty()) {
      const Ref ref = std::move(pending.back());
      pending.pop_back();
      if (ref.id == 0 || !reached[ref.id % kStripes].emplace(ref.id, stripe(ref.id).edges.at(ref.id)).second) continue;
      ++count;
      for (size_t edge = 0; edge < kEdges; ++edge) pending.push_back(read(ref, edge));
    }
    for (size_t i = 0; i < kStripes; ++i) stripes_[i].edges = std::move(reached[i]);
    return count;
  }

 private:
  struct Stripe {
    std::mutex lock;
    std::unordered_map<Id, std::array<Id, kEdges>> edges;
  };
  Stripe& stripe(Id id) { return stripes_[id % kStripes]; }

  std::atomic<Id> last_id_{0};
  std::array<Stripe, kStripes> stripes_;
  std::array<Ref, 64> roots_;
};

class Worker {
 public:
  Worker(Graph& graph, const tern::Chan<Ref>& mail, uint64_t seed, bool shrink)
      : graph_(graph), mail_(mail), random_(seed), shrink_(shrink) {}

  void run() {
    for (int step = 0; step < kStepsPerRound; ++step) take_step();
  }

 private:
  size_t any_edge() { return random_() % kEdges; }

  Ref wander() {
    Ref at = graph_.root(random_());
    for (size_t steps = random_() % 24; steps > 0; --steps) {
      if (Ref next = graph_.read(at, any_edge()); next.node) at = std::move(next);
    }
    return at;
  }

  void take_step() {
    const Ref at = wander();
    const size_t edge = any_edge();
    switch (random_() % 14) {
      case 0:
        return graph_.exchange(at, edge, held_);
      case 1:
        return graph_.exchange(at, edge, unmanaged_[random_() % 8]);
      case 2:
        return hold_raw(at, edge);
      case 3:
        return through_a_child(at, edge);
      case 4:
        return through_a_channel(at, edge);
      case 5:
        return tern::blocking([&] { insert(at, edge); });
      case 6:
        return through_a_weak(at);
      case 7:
        if (Ref other = shrink_ ? Ref{} : wander(); shrink_ || !graph_.read(at, edge).node)
          graph_.exchange(at, edge, other);
        return;
      case 8:
        return graph_.exchange(at, edge, (*managed_)[random_() % 8]);
      case 9:
        return through_a_chain(at);
      default:
        return insert(at, edge);
    }
  }

  // Moves an edge's target into a new, and perhaps already black, node.
  void insert(const Ref& at, size_t edge) {
    const Ref fresh = graph_.create(random_());
    Ref moved = fresh;
    graph_.exchange(at, edge, moved);
    if (!shrink_ || random_() % 2 != 0) graph_.exchange(fresh, any_edge(), moved);
  }

  void hold_raw(const Ref& at, size_t edge) {
    Id id = 0;
    Node* const raw = graph_.cut(at, edge, id);
    tern::gc::allocate_array<char>(random_() % 4096);
    tern::yield();
    verify(raw, id);
    Ref back{Ptr<Node>(raw), id};
    graph_.exchange(at, edge, back);
  }

  // The child gets the only pointer raw, in its closure, and stores it on the waiting parent's stack.
  void through_a_child(const Ref& at, size_t edge) {
    Ref back;
    tern::WaitGroup child;
    Node* const raw = graph_.cut(at, edge, back.id);
    child.go([&back, raw] {
      tern::yield();
      back.node = Ptr<Node>(raw);
    });
    child.wait();
    graph_.exchange(at, edge, back);
  }

  void through_a_channel(const Ref& at, size_t edge) {
    Ref ref;
    graph_.exchange(at, edge, ref);
    mail_.send(std::move(ref));
    Ref received = mail_.recv().value();
    graph_.exchange(at, edge, received);
  }

  void through_a_weak(const Ref& at) {
    auto& [weak, id] = weak_[random_() % weak_.size()];
    if (const Ptr<Node> node = weak.lock()) {
      verify(node.get(), id);
      for (size_t edge = 0; edge < kEdges; ++edge) graph_.read({node, id}, edge);
    }
    weak = at.node;
    id = at.id;
  }

  // Chains grow, join each other, lose their heads and are dropped.
  void through_a_chain(const Ref& at) {
    Ptr<Link>& chain = chains_[random_() % chains_.size()];
    const uint64_t dice = random_() % 32;
    if (dice == 0) {
      chain = chains_[random_() % chains_.size()];
    } else if (dice < 4 && chain) {
      chain = chain->next();
    } else {
      chain = tern::make<Link>(at, chain, random_());
    }
    for (Ptr<Link> link = chain; link && random_() % 16 != 0; link = link->next()) link->check();
  }

  Graph& graph_;
  const tern::Chan<Ref>& mail_;
  std::mt19937_64 random_;
  bool shrink_;
  Ref held_;
  std::array<Ptr<Link>, 4> chains_;
  std::map<size_t, Ref> unmanaged_;
  // In malloc's memory, with its nodes in the managed heap.
  using ManagedRefs = std::map<size_t, Ref, std::less<>, tern::Allocator<std::pair<const size_t, Ref>>>;
  std::unique_ptr<ManagedRefs> managed_ = std::make_unique<ManagedRefs>();
  std::array<std::pair<tern::Weak<Node>, Id>, 32> weak_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) tern::base::fatal("usage: gc_stress SECONDS SEED [no-barrier]");
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(std::stoi(argv[1]));
  std::mt19937_64 seeds(std::stoull(argv[2]));
  tern::gc::testing::disable_shading(argc > 3);

  Graph graph;
  size_t nodes = 0;
  long rounds = 0;
  for (; rounds < 2 || std::chrono::steady_clock::now() < end; ++rounds) {
    tern::gc::testing::always_unwind(rounds % 2 == 0);
    tern::gc::testing::always_relax(rounds % 4 == 1);
    const tern::Chan<Ref> mail(kGoroutines + kThreads + 4);
    for (int i = 0; i < 4; ++i) mail.send({});
    const auto work = [&, shrink = nodes > kTargetNodes](uint64_t seed) { Worker(graph, mail, seed, shrink).run(); };
    {
      std::vector<std::jthread> threads;
      tern::WaitGroup goroutines;
      for (int i = 0; i < kThreads; ++i) threads.emplace_back(work, seeds());
      for (int i = 0; i < kGoroutines; ++i) goroutines.go([&, seed = seeds()] { work(seed); });
    }
    nodes = graph.audit();
  }
  const tern::MemStats stats = tern::mem_stats();
  printf("%ld rounds, %lu cycles (%lu minor), %lu destructors, %zu nodes at the end: no miss\n", rounds, stats.num_gc,
         stats.num_minor_gc, stats.destructors_run, nodes);
  return stats.num_gc > 0 ? 0 : 1;
}
