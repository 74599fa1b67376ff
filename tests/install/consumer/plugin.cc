#include "plugin.h"

#include <unistd.h>

#include <map>
#include <utility>

namespace {

using tern::Ptr;

Ptr<Node> in_global;
thread_local Ptr<Node> in_thread_local;
// It hides its Ptr, so a container of these is unmanaged.
struct Held {
  Ptr<Node> node;
};
std::map<int, Held> in_container;

struct Private {
  explicit Private(tern::Chan<int> channel) : destroyed(std::move(channel)) {}
  ~Private() { destroyed.send(1); }

  tern::Chan<int> destroyed;
};

void keep(Ptr<Node> global, Ptr<Node> per_thread, Ptr<Node> in_map) {
  in_global = std::move(global);
  in_thread_local = std::move(per_thread);
  in_container[0].node = std::move(in_map);
}

void serve(tern::Chan<Ptr<Node>> requests, tern::Chan<Ptr<Node>> replies) {
  tern::go([requests = std::move(requests), replies = std::move(replies)] {
    for (const Ptr<Node>& ring : requests) replies.send(make_ring(2 * ring->value));
  });
}

int request_id(const tern::Context& context) {
  const auto* id = context.value<RequestId>();
  return id != nullptr ? id->value : 0;
}

void point_at_a_local() {
  Node local;
  const Ptr<Node> wrong(&local);
}

}  // namespace

const Plugin plugin{
    .keep = keep,
    .kept = [] { return std::vector{in_global, in_thread_local, in_container[0].node}; },
    .serve = serve,
    .make_private = [](tern::Chan<int> destroyed) -> Ptr<void> { return tern::make<Private>(std::move(destroyed)); },
    .request_id = request_id,
    .can_listen = [] { return static_cast<bool>(tern::net::listen("127.0.0.1:0")); },
    .naps = [] { return usleep(100'000) == 0; },
    .point_at_a_local = point_at_a_local,
};
