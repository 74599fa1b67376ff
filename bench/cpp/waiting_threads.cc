// What threads that only wait add to the cost of allocation.
#include <tern/tern.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <latch>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <vector>

#include "workload.h"

namespace bench {
namespace {

struct Link {
  tern::Ptr<Link> next;
  std::array<int64_t, 7> payload;
};

struct Cost {
  double wall;
  double cpu;
};

Cost allocate(int64_t objects) {
  const Cost before{now(), cpu_time()};
  for (int64_t i = 0; i < objects; ++i) tern::keep_alive(tern::make<Link>());
  return {now() - before.wall, cpu_time() - before.cpu};
}

// `start(body)` runs each waiter, and `release` ends what `wait` waits for.
template <typename Start, typename Wait, typename Release>
uint64_t allocate_beside(Arguments args, Start start, Wait wait, Release release) {
  allocate(args[1] / 10);
  const Cost alone = allocate(args[1]);
  std::atomic<uint64_t> sum = 0;
  tern::WaitGroup waiting;
  tern::WaitGroup done;
  waiting.add(args[0]);
  done.add(args[0]);
  for (int64_t i = 0; i < args[0]; ++i) {
    start([&, i] {
      const tern::Ptr<int64_t> own = tern::make<int64_t>(i);
      waiting.done();
      wait();
      sum += *own;
      done.done();
    });
  }
  waiting.wait();
  {
    const Timed timed;
    const Cost beside = allocate(args[1]);
    report("slowdown", beside.wall / alone.wall);
    report("cpu_growth", beside.cpu / alone.cpu);
  }
  release();
  done.wait();
  return sum;
}

template <typename Wait, typename Release>
uint64_t beside_threads(Arguments args, Wait wait, Release release) {
  std::vector<std::jthread> threads;
  return allocate_beside(args, [&](auto body) { threads.emplace_back(body); }, wait, release);
}

uint64_t beside_condition(Arguments args) {
  std::mutex mutex;
  std::condition_variable changed;
  bool is_over = false;
  const auto wait = [&] {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return is_over; });
  };
  return beside_threads(args, wait, [&] {
    const std::lock_guard lock(mutex);
    is_over = true;
    changed.notify_all();
  });
}

uint64_t beside_futex(Arguments args) {
  std::latch latch(1);
  return beside_threads(args, [&] { latch.wait(); }, [&] { latch.count_down(); });
}

uint64_t beside_reads(Arguments args) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::runtime_error("cannot open a pipe");
  const auto wait = [&] {
    if (char byte = 0; read(ends[0], &byte, 1) != 0) throw std::runtime_error("the read was cut short");
  };
  return allocate_beside(args, [](auto body) { tern::go(body); }, wait, [&] { close(ends[1]); });
}

const Register kWorkloads{
    {"beside-condition", "THREADS OBJECTS", beside_condition},
    {"beside-futex", "THREADS OBJECTS", beside_futex},
    {"beside-reads", "GOROUTINES OBJECTS", beside_reads},
};

}  // namespace
}  // namespace bench
