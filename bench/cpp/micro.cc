// Single operations of managed memory, beside the standard library's nearest equivalent.
#include <benchmark/benchmark.h>
#include <tern/tern.h>

#include <atomic>
#include <memory>
#include <thread>

namespace {

struct Tern {
  template <typename T>
  using Strong = tern::Ptr<T>;
  template <typename T>
  using Weak = tern::Weak<T>;
  template <typename T>
  using Atomic = tern::AtomicPtr<T>;

  template <typename T>
  static Strong<T> make() {
    return tern::make<T>();
  }
};

struct Standard {
  template <typename T>
  using Strong = std::shared_ptr<T>;
  template <typename T>
  using Weak = std::weak_ptr<T>;
  template <typename T>
  using Atomic = std::atomic<std::shared_ptr<T>>;

  template <typename T>
  static Strong<T> make() {
    return std::make_shared<T>();
  }
};

template <typename Family>
struct Node {
  typename Family::template Strong<Node> next;
  long value = 0;
};

template <typename Family>
using Link = typename Family::template Strong<Node<Family>>;

template <typename Family>
Link<Family> new_node() {
  return Family::template make<Node<Family>>();
}

template <typename Family>
void make(benchmark::State& state) {
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(new_node<Family>().get());
}

// Two values in turn, because shared_ptr skips an assignment that changes nothing.
template <typename Family>
void store_into(benchmark::State& state, Link<Family>& slot) {
  const Link<Family> values[] = {new_node<Family>(), new_node<Family>()};
  size_t turn = 0;
  for ([[maybe_unused]] auto round : state) {
    slot = values[turn ^= 1];
    benchmark::ClobberMemory();
  }
}

template <typename Family>
void store_to_local(benchmark::State& state) {
  Link<Family> local;
  benchmark::DoNotOptimize(&local);
  store_into<Family>(state, local);
}

template <typename Family>
void store_to_member(benchmark::State& state) {
  const Link<Family> owner = new_node<Family>();
  store_into<Family>(state, owner->next);
}

template <typename Family>
void store_to_unmanaged(benchmark::State& state) {
  const auto block = std::make_unique<Link<Family>>();
  store_into<Family>(state, *block);
}

template <typename Family>
void make_weak(benchmark::State& state) {
  for ([[maybe_unused]] auto round : state) {
    typename Family::template Weak<Node<Family>> weak = new_node<Family>();
    benchmark::DoNotOptimize(&weak);
  }
}

template <typename Family>
void lock_weak(benchmark::State& state) {
  const Link<Family> strong = new_node<Family>();
  const typename Family::template Weak<Node<Family>> weak = strong;
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(weak.lock().get());
}

template <typename Family>
void load_atomic(benchmark::State& state) {
  const typename Family::template Atomic<Node<Family>> shared(new_node<Family>());
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(shared.load().get());
}

// CPU time is that of the whole process, so the collector's counts.
#define COMPARE(operation)                             \
  BENCHMARK(operation<Tern>)->MeasureProcessCPUTime(); \
  BENCHMARK(operation<Standard>)->MeasureProcessCPUTime()

// NOLINTBEGIN(bugprone-macro-parentheses)
COMPARE(make);
COMPARE(store_to_local);
COMPARE(store_to_member);
COMPARE(store_to_unmanaged);
COMPARE(make_weak);
COMPARE(lock_weak);
COMPARE(load_atomic);
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace

int main(int argc, char** argv) {
  // As in any service. Until a process has had a second thread, shared_ptr counts without atomic instructions.
  std::thread([] {}).join();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
}
