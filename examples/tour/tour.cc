// A short tour of Tern. Each stop prints one line.
#include <tern/tern.h>

#include <atomic>
#include <iostream>
#include <stdexcept>
#include <string>

using namespace tern;

namespace {

void wait_on_a_channel() {
  const Chan<std::string> messages(0);
  go([=] { messages.send("hello from a goroutine"); });
  std::cout << "channel: " << messages.recv().value() << '\n';
}

void sum_from_a_thousand_goroutines() {
  const Chan<int> numbers(16);
  for (int i = 1; i <= 1000; ++i) go([=] { numbers.send(i); });
  int sum = 0;
  for (int i = 0; i < 1000; ++i) sum += numbers.recv().value();
  std::cout << "sum: " << sum << '\n';
}

// A goroutine that waits gives up its processor, so all hundred get there.
void meet_at_a_barrier_on_one_processor() {
  const int procs = set_max_procs(1);
  WaitGroup barrier;
  barrier.add(100);
  std::atomic<int> arrived = 0;
  std::atomic<int> saw_everyone = 0;
  WaitGroup goroutines;
  for (int i = 0; i < 100; ++i) {
    goroutines.go([&] {
      ++arrived;
      barrier.done();
      barrier.wait();
      if (arrived == 100) ++saw_everyone;
    });
  }
  goroutines.wait();
  set_max_procs(procs);
  std::cout << "barrier: " << saw_everyone << " passed together\n";
}

// An exception must not leave its goroutine. Catch it there, and send on what matters.
void catch_inside_a_goroutine() {
  const Chan<std::string> errors(1);
  go([=] {
    try {
      throw std::runtime_error("out of cheese");
    } catch (const std::exception& error) {
      errors.send(error.what());
    }
  });
  std::cout << "caught: " << errors.recv().value() << '\n';
}

// Four workers search an endless stream of numbers, until one finds the answer and cancels the rest of the work.
void cancel_a_bounded_worker_pool() {
  const Context search = Context().with_cancel();
  const Chan<int64_t> candidates(0);
  int64_t root = 0;
  WaitGroup workers;
  for (int i = 0; i < 4; ++i) {
    workers.go([&] {
      for (const int64_t candidate : candidates) {
        if (candidate * candidate != 1'522'756) continue;
        root = candidate;
        search.cancel();
      }
    });
  }
  for (int64_t next = 1; !search.err(); ++next) {
    select(on_send(candidates, next, [] {}), on_recv(search.done(), [](auto) {}));
  }
  candidates.close();
  workers.wait();
  std::cout << "workers: found " << root << '\n';
}

void reuse_buffers_from_a_pool() {
  int made = 0;
  Pool<std::string> buffers([&] {
    ++made;
    return make<std::string>();
  });
  for (int request = 0; request < 1000; ++request) {
    const Ptr<std::string> buffer = buffers.get();
    buffer->assign("reply ").append(std::to_string(request));
    buffers.put(buffer);
  }
  std::cout << "pool: 1000 replies, " << made << " buffer\n";
}

struct Person {
  Vector<Ptr<Person>> friends;
};

// shared_ptr would leak every one of these.
void collect_cycles() {
  for (int i = 0; i < 100'000; ++i) {
    const Ptr<Person> ada = make<Person>();
    const Ptr<Person> alan = make<Person>();
    ada->friends.push_back(alan);
    alan->friends.push_back(ada);
  }
  collect();
  const MemStats stats = mem_stats();
  std::cout << "cycles: " << stats.total_alloc / 1'000'000 << " MB allocated, " << stats.heap_live / 1'000'000
            << " MB left\n";
}

}  // namespace

int main() {
  return run([] {
    wait_on_a_channel();
    sum_from_a_thousand_goroutines();
    meet_at_a_barrier_on_one_processor();
    catch_inside_a_goroutine();
    cancel_a_bounded_worker_pool();
    reuse_buffers_from_a_pool();
    collect_cycles();
  });
}
