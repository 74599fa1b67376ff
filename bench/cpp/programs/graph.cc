// A random graph whose vertices are replaced and whose edges are moved. It has cycles, so it needs a collector.
#include "policy.h"
#include "vertex.h"
#include "workload.h"

namespace bench {
namespace {

uint64_t rewire_graph(Arguments args) {
  const int64_t size = args[0];
  Random random;
  const Timed timed;
  Array<Ref<Vertex>> vertices(size);
  for (Ref<Vertex>& vertex : vertices) vertex = make<Vertex>();
  uint64_t sum = 0;
  for (int64_t step = 0; step < args[1]; ++step) {
    const Ref<Vertex> fresh = make<Vertex>();
    fresh->id = step;
    for (Ref<Vertex>& edge : fresh->edges) edge = vertices[random.below(size)];
    Ref<Vertex>& slot = vertices[random.below(size)];
    sum += slot->id;
    // A retired vertex must not keep its own neighbours alive, or nothing would ever die.
    for (Ref<Vertex>& edge : slot->edges) edge = nullptr;
    slot = fresh;
    vertices[random.below(size)]->edges[step % 3] = fresh;
  }
  for (const Ref<Vertex>& vertex : vertices) sum += vertex->edges[0] ? vertex->edges[0]->id : 0;
  return sum;
}

const Register kWorkloads{{"graph", "VERTICES STEPS", rewire_graph}};

}  // namespace
}  // namespace bench
