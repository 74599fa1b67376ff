// What the collector itself costs, and how it disturbs the program.
#include <tern/tern.h>

#include <array>
#include <atomic>
#include <chrono>
#include <vector>

#include "allocation.h"
#include "background.h"
#include "tree.h"
#include "vertex.h"
#include "workload.h"

namespace bench {
namespace {

using tern::Ptr;

constexpr int64_t kMegabyte = 1 << 20;
constexpr int64_t kVerticesPerMegabyte = kMegabyte / sizeof(Vertex);

std::atomic<int64_t> destroyed = 0;

template <size_t Size>
struct Finalized : Buffer<Size> {
  ~Finalized() { destroyed.fetch_add(1, std::memory_order_relaxed); }
};

uint64_t allocate_with_destructors(Arguments args) {
  const Timed timed;
  const uint64_t sum = with_size(args[0], [&]<size_t Size>() { return allocate<Finalized<Size>>(args[1]); });
  // Running them is part of the work. Stale words on the stack may hold a few back.
  while (destroyed < args[1] - 64) tern::collect();
  return sum;
}

// A balanced binary tree of `count` vertices.
Ptr<Vertex> build_live_tree(int64_t count) {
  if (count == 0) return nullptr;
  const Ptr<Vertex> root = make<Vertex>();
  root->id = count;
  root->edges[0] = build_live_tree(count / 2);
  root->edges[1] = build_live_tree((count - 1) / 2);
  return root;
}

// Two edges of each vertex are random. The first ones form one scattered cycle, which keeps every vertex alive.
[[gnu::noinline]] Ptr<Vertex> build_live_graph(int64_t count) {
  constexpr int64_t kPrimeStride = 2'654'435'761;
  Random random;
  tern::Vector<Ptr<Vertex>> vertices(count);
  for (Ptr<Vertex>& vertex : vertices) vertex = make<Vertex>();
  for (int64_t i = 0; i < count; ++i) {
    Vertex& vertex = *vertices[i];
    vertex.id = i;
    vertex.edges[0] = vertices[(i + kPrimeStride) % count];
    vertex.edges[1] = vertices[random.below(count)];
    vertex.edges[2] = vertices[random.below(count)];
  }
  const Ptr<Vertex> root = vertices[0];
  // If a stale word kept the table alive, the marker would get to visit the vertices in address order.
  vertices.clear();
  return root;
}

uint64_t walk(const Ptr<Vertex>& root) {
  uint64_t sum = 0;
  const Vertex* vertex = root.get();
  for (int step = 0; vertex != nullptr && step < 1000; ++step) {
    sum += vertex->id;
    vertex = vertex->edges[step % 2].get();
  }
  return sum;
}

// Builds a live tree without collecting it again and again, then collects once.
Ptr<Vertex> settled_tree(int64_t megabytes) {
  const int percent = tern::set_gc_percent(-1);
  const Ptr<Vertex> root = build_live_tree(megabytes * kVerticesPerMegabyte);
  tern::collect();
  tern::set_gc_percent(percent);
  return root;
}

// No cycle goes untimed, because one over the largest heap takes Go many seconds.
template <auto Build>
uint64_t mark(Arguments args) {
  tern::set_gc_percent(-1);
  const Ptr<Vertex> root = Build(args[0] * kVerticesPerMegabyte);
  const Timed timed;
  for (int64_t cycle = 0; cycle < args[1]; ++cycle) tern::collect();
  return walk(root);
}

constexpr int kTreesPerMegabyte = 64;

// Allocates trees of 1,023 nodes that die at once.
[[gnu::noinline]] uint64_t churn(int trees) {
  uint64_t sum = 0;
  for (int i = 0; i < trees; ++i) sum += count_nodes(*build_tree<Tree>(9));
  return sum;
}

double collector_cpu() {
  const tern::MemStats stats = tern::mem_stats();
  return static_cast<double>(stats.gc_cpu_total + stats.gc_idle_cpu_total) * 1e-9;
}

uint64_t churn_over_live_data(Arguments args) {
  const Ptr<Vertex> root = settled_tree(args[0]);
  const TracedCycles traced;
  const Timed timed;
  const double before = collector_cpu();
  uint64_t sum = 0;
  for (int64_t i = 0; i < args[1]; ++i) sum += churn(kTreesPerMegabyte);
  report("gc_cpu", collector_cpu() - before);
  return sum + walk(root);
}

// The cycles are those that the pacer asks for, since a forced one is always full.
uint64_t cycles_beside_parked(Arguments args) {
  const Parked parked(args[0]);
  const uint64_t started = parked.await_start(args[0]);
  tern::collect();
  const TracedCycles traced;
  const Timed timed;
  for (const uint64_t last = tern::mem_stats().num_gc + args[1]; tern::mem_stats().num_gc < last;)
    churn(kTreesPerMegabyte);
  return started;
}

uint64_t ticker_beside_array(Arguments args) {
  const Ptr<Tree> leaf = make<Tree>();
  tern::Slice<Ptr<Tree>> array(args[0] * kMegabyte / sizeof(Ptr<Tree>));
  for (Ptr<Tree>& slot : array) slot = leaf;
  const Looping collector(1, [] { tern::collect(); });
  return watch_ticker(args[1]) + array.size() + count_nodes(*array[0]);
}

uint64_t ticker_beside_allocation(Arguments args) {
  const Looping allocator(1, [&] {
    const tern::Slice<Ptr<Tree>> array(args[0] * kMegabyte / sizeof(Ptr<Tree>));
    tern::sleep(std::chrono::milliseconds(10));
  });
  return watch_ticker(args[1]);
}

// A request makes about 10,000 allocations.
double time_request() {
  const double start = now();
  churn(10);
  return now() - start;
}

uint64_t requests_while_marking(Arguments args) {
  const Ptr<Vertex> root = settled_tree(args[0]);
  const Timed timed;
  std::vector<double> outside;
  std::vector<double> marking;
  for (int64_t cycle = 0; cycle < args[1]; ++cycle) {
    // These allocate a sixth of the live data, too little to start a full cycle.
    for (int64_t i = 0; i < args[0]; ++i) outside.push_back(time_request());
    std::atomic<bool> done = false;
    tern::WaitGroup collector;
    collector.go([&] {
      tern::collect();
      done = true;
    });
    do {
      tern::yield();
      marking.push_back(time_request());
    } while (!done);
  }
  report("request_p99", percentile(marking, 0.99));
  report("slowdown", percentile(marking, 0.99) / percentile(outside, 0.99));
  return walk(root);
}

// Reports the latency of `count` requests, and returns their CPU time.
double serve_requests(int64_t count) {
  std::vector<double> latencies(count);
  const double cpu = cpu_time();
  for (double& latency : latencies) {
    latency = time_request();
    tern::yield();
  }
  report("request_p999", percentile(latencies, 0.999));
  return cpu_time() - cpu;
}

// The second figure of each name replaces the first.
uint64_t requests_beside_parked(Arguments args) {
  const double alone = serve_requests(args[1]);
  const Parked parked(args[0]);
  const uint64_t started = parked.await_start(args[0]);
  const Timed timed;
  report("cpu_growth", serve_requests(args[1]) / alone);
  return started;
}

// The goroutine that serves them has a local array of 3 MB.
uint64_t requests_beside_frame(Arguments args) {
  std::array<Ptr<Tree>, 3 * kMegabyte / sizeof(Ptr<Tree>)> locals;
  for (Ptr<Tree>& local : locals) local = make<Tree>();
  const Timed timed;
  serve_requests(args[0]);
  return count_nodes(*locals[args[0] % locals.size()]);
}

const Register kWorkloads{
    {"allocate-with-destructors", "SIZE COUNT", allocate_with_destructors},
    {"mark-tree", "LIVE_MB CYCLES", mark<build_live_tree>},
    {"mark-graph", "LIVE_MB CYCLES", mark<build_live_graph>},
    {"churn", "LIVE_MB GARBAGE_MB", churn_over_live_data},
    {"cycles-beside-parked", "GOROUTINES CYCLES", cycles_beside_parked},
    {"ticker-beside-array", "ARRAY_MB TICKS", ticker_beside_array},
    {"ticker-beside-allocation", "ARRAY_MB TICKS", ticker_beside_allocation},
    {"requests-while-marking", "LIVE_MB CYCLES", requests_while_marking},
    {"requests-beside-parked", "GOROUTINES REQUESTS", requests_beside_parked},
    {"requests-beside-frame", "REQUESTS", requests_beside_frame},
};

}  // namespace
}  // namespace bench
