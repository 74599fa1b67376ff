// Chains and rings whose links lie behind a standard holder, built and dropped again and again.
#include <any>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "policy.h"
#include "workload.h"

namespace bench {
namespace {

// A holder has `link(to)`, and `take()`, which returns the link and empties the holder.
template <template <typename> typename Holder>
struct Node {
  int64_t value = 0;
  Holder<Ref<Node>> next;
};

template <typename Link>
struct ByFunction {
  void link(Link to) {
    function = [to = std::move(to)] { return to; };
  }
  Link take() { return function ? std::exchange(function, nullptr)() : nullptr; }
  std::function<Link()> function;
};

template <typename Link>
struct ByAny {
  void link(Link to) { any = std::pair(std::move(to), 1.0); }
  Link take() {
    return any.has_value() ? std::any_cast<std::pair<Link, double>>(std::exchange(any, {})).first : nullptr;
  }
  std::any any;
};

template <typename Link>
struct Edge {
  Link to;
  double weight = 1;
};

template <typename Link>
struct ByUniquePtr {
  void link(Link to) { edge = std::make_unique<Edge<Link>>(std::move(to)); }
  Link take() { return edge ? std::exchange(edge, nullptr)->to : nullptr; }
  std::unique_ptr<Edge<Link>> edge;
};

// A plain struct hides the pointer from the container.
template <typename Link>
struct ByVectorOfStructs {
  struct Hidden {
    Link to;
  };
  void link(Link to) { edges.push_back({std::move(to)}); }
  Link take() { return edges.empty() ? nullptr : std::exchange(edges, {}).front().to; }
  std::vector<Hidden> edges;
};

template <typename Sequence>
struct BySequence {
  using Link = Sequence::value_type;
  void link(Link to) { links.push_back(std::move(to)); }
  Link take() {
    Link to = links.empty() ? nullptr : links.front();
    links.clear();
    return to;
  }
  Sequence links;
};

template <typename Map>
struct ByKey {
  using Link = Map::mapped_type;
  void link(Link to) { links.emplace("next", std::move(to)); }
  Link take() {
    Link to = links.empty() ? nullptr : links.begin()->second;
    links.clear();
    return to;
  }
  Map links;
};

template <typename Link>
using ByVector = BySequence<std::vector<Link>>;
template <typename Link>
using ByDeque = BySequence<std::deque<Link>>;
template <typename Link>
using ByList = BySequence<std::list<Link>>;
template <typename Link>
using ByMap = ByKey<std::map<std::string, Link>>;
template <typename Link>
using ByUnorderedMap = ByKey<std::unordered_map<std::string, Link>>;

template <template <typename> typename Holder, bool kRing>
[[gnu::noinline]] uint64_t build_and_drop(int64_t length) {
  const Ref<Node<Holder>> last = make<Node<Holder>>();
  Ref<Node<Holder>> head = last;
  for (int64_t i = 1; i < length; ++i) {
    Ref<Node<Holder>> node = make<Node<Holder>>();
    node->value = head->value + i;
    node->next.link(std::move(head));
    head = std::move(node);
  }
  if (kRing) last->next.link(head);
  const uint64_t sum = head->value;
  // Counted references would leak a ring, and overflow the stack on a long chain.
  if (!kCollected && (kRing || length > 10'000)) {
    while (head) head = head->next.take();
  }
  return sum;
}

template <template <typename> typename Holder, bool kRing = false>
uint64_t drop(Arguments arguments) {
  const int64_t nodes = arguments[0];
  const int64_t length = arguments[1];
  uint64_t checksum = 0;
  const Timed timed;
  for (int64_t made = 0; made < nodes; made += length) checksum = mix(checksum + build_and_drop<Holder, kRing>(length));
  return checksum;
}

const Register kWorkloads{
    {"chain-function", "nodes length", drop<ByFunction>},
    {"chain-any", "nodes length", drop<ByAny>},
    {"chain-unique_ptr", "nodes length", drop<ByUniquePtr>},
    {"chain-structs", "nodes length", drop<ByVectorOfStructs>},
    {"chain-vector", "nodes length", drop<ByVector>},
    {"chain-deque", "nodes length", drop<ByDeque>},
    {"chain-list", "nodes length", drop<ByList>},
    {"chain-map", "nodes length", drop<ByMap>},
    {"chain-unordered_map", "nodes length", drop<ByUnorderedMap>},
    {"ring-vector", "nodes length", drop<ByVector, true>},
    {"ring-deque", "nodes length", drop<ByDeque, true>},
    {"ring-list", "nodes length", drop<ByList, true>},
    {"ring-map", "nodes length", drop<ByMap, true>},
    {"ring-unordered_map", "nodes length", drop<ByUnorderedMap, true>},
};

}  // namespace
}  // namespace bench
