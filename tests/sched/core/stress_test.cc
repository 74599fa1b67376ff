// Seeded stress under randomised scheduling. TERN_STRESS_SEED picks the first seed, and TERN_STRESS_ROUNDS how many.
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <mutex>
#include <random>
#include <shared_mutex>
#include <thread>
#include <vector>

#include "sched/support.h"
#include "tern/gc/testing.h"

namespace tern::test {
namespace {

using Random = std::minstd_rand;

uint64_t setting(const char* name, uint64_t fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::strtoull(text, nullptr, 10) : fallback;
}

class Stress : public testing::TestWithParam<int> {
 protected:
  // Runs `body(random)` once for each seed, beside a thread that keeps collecting.
  template <typename Body>
  void for_each_seed(Body body) {
    const Procs procs(GetParam());
    const std::jthread collector([](const std::stop_token& stop) {
      for (int cycle = 0; !stop.stop_requested(); ++cycle, sleep(2ms)) {
        cycle % 4 == 0 ? collect() : gc::testing::collect_minor();
      }
    });
    const uint64_t first = setting("TERN_STRESS_SEED", 1);
    for (uint64_t seed = first; seed < first + setting("TERN_STRESS_ROUNDS", 2) && !HasFailure(); ++seed) {
      sched::randomize_scheduling(seed);
      Random random(seed);
      run([&] { body(random); });
      EXPECT_FALSE(HasFailure()) << "seed " << seed;
    }
    sched::randomize_scheduling(0);
  }
};

// Goroutines, of which some are pinned, some inside blocking() and some really plain threads.
class Crowd {
 public:
  explicit Crowd(Random& random) : random_(random) {}
  ~Crowd() {
    group_.wait();
    blocking([&] { threads_.clear(); });
  }

  template <typename Body>
  void add(Body body) {
    const auto seeded = [body, seed = random_()] {
      Random random(seed);
      body(random);
    };
    switch (random_() % 10) {
      case 0:
        threads_.emplace_back(seeded);
        return;
      case 1:
        return group_.go([seeded] { blocking(seeded); });
      case 2:
        return group_.go([seeded] {
          const ThreadPin pin;
          seeded();
        });
      default:
        return group_.go(seeded);
    }
  }

 private:
  Random& random_;
  WaitGroup group_;
  std::vector<std::jthread> threads_;
};

void dawdle(Random& random) {
  const auto draw = random() % 1000;
  if (draw < 30) yield();
  if (draw == 30) sleep(random() % 200 * 1us);
  if (draw == 31) blocking([] { usleep(100); });
  if (draw == 32) usleep(100);
  // Long enough to be preempted.
  const Time end = draw == 33 && random() % 8 == 0 ? Clock::now() + 8ms : Time();
  while (end != Time() && Clock::now() < end) {
  }
}

struct Message {
  int sender;
  int number;
  Ptr<int> check;
};

TEST_P(Stress, EveryMessageArrivesOnceAndInOrder) {
  for_each_seed([](Random& seeds) {
    constexpr int kSenders = 6, kReceivers = 6, kMessages = 1000, kChannels = 3;
    using Channel = Chan<Ptr<Message>>;
    const std::array<Channel, kChannels> channels{Channel(0), Channel(1), Channel(seeds() % 16)};
    std::vector<std::atomic<int>> arrivals(size_t{kSenders} * kMessages);

    const auto receive = [&](Random& random) {
      std::array<Channel, kChannels> open = channels;
      int latest[kChannels][kSenders] = {};
      const auto take = [&](int channel) {
        return [&, channel](const std::optional<Ptr<Message>>& received) {
          if (!received) return void(open[channel] = nullptr);
          const Message& message = **received;
          EXPECT_EQ(*message.check, message.sender ^ message.number);
          EXPECT_LE(std::exchange(latest[channel][message.sender], message.number), message.number);
          ++arrivals[message.sender * kMessages + message.number];
        };
      };
      while (open[0] || open[1] || open[2]) {
        const Chan<Time> timeout = random() % 4 == 0 ? after(random() % 50 * 1us) : nullptr;
        select(on_recv(open[0], take(0)), on_recv(open[1], take(1)), on_recv(open[2], take(2)), on_recv(timeout));
        dawdle(random);
      }
    };
    const auto send = [&](int sender, Random& random) {
      for (int number = 0; number < kMessages; ++number, dawdle(random)) {
        const Ptr<Message> message = make<Message>(sender, number, make<int>(sender ^ number));
        const Channel& one = channels[random() % kChannels];
        const Channel& other = channels[random() % kChannels];
        if (random() % 2 == 0 ||
            select(on_send(one, message), on_send(other, message), on_recv(after(random() % 50 * 1us))) == 2) {
          one.send(message);
        }
      }
    };
    {
      Crowd receivers(seeds);
      for (int i = 0; i < kReceivers; ++i) receivers.add(receive);
      {
        Crowd senders(seeds);
        for (int i = 0; i < kSenders; ++i) senders.add([&, i](Random& random) { send(i, random); });
      }
      for (const Channel& channel : channels) channel.close();
    }
    EXPECT_EQ(std::count(arrivals.begin(), arrivals.end(), 1), kSenders * kMessages);
  });
}

// Spends `budget` goroutines, and returns how many ran.
int64_t spawn_tree(int64_t budget, Random::result_type seed) {
  Random random(seed);
  const Chan<Ptr<int64_t>> results(random() % 3);
  int children = 0;
  // Now and then more children than a processor's queue holds.
  const int64_t largest = random() % 8 == 0 ? 3 : budget;
  for (int64_t left = budget - 1; left > 0; ++children) {
    const int64_t share = 1 + static_cast<int64_t>(random()) % std::min(left, largest);
    left -= share;
    go([results, share = make<int64_t>(share).get(), seed = random()] {
      results.send(make<int64_t>(spawn_tree(*share, seed)));
    });
  }
  if (random() % 16 == 0) dawdle(random);
  int64_t total = 1;
  while (children-- > 0) total += **results.recv();
  return total;
}

TEST_P(Stress, EveryGoroutineRunsOnceWhileProcessorsComeAndGo) {
  for_each_seed([](Random& random) {
    const std::jthread resizer([](const std::stop_token& stop) {
      for (int step = 0; !stop.stop_requested(); ++step, sleep(1ms)) set_max_procs(GetParam() + step % 3 - 1);
    });
    EXPECT_EQ(spawn_tree(20'000, random()), 20'000);
  });
}

TEST_P(Stress, LocksKeepTheBooksBalanced) {
  for_each_seed([](Random& seeds) {
    struct Account {
      Mutex mutex;
      int balance = 100;
    };
    std::array<Account, 4> accounts;
    RwMutex audit;
    const auto total = [&] {
      const std::lock_guard guard(audit);
      int sum = 0;
      for (const Account& account : accounts) sum += account.balance;
      return sum;
    };
    Crowd crowd(seeds);
    for (int i = 0; i < 12; ++i) {
      crowd.add([&](Random& random) {
        for (int step = 0; step < 600; ++step) {
          EXPECT_TRUE(step % 20 != 0 || total() == 400);
          const size_t from = random() % 3;
          const size_t to = from + 1 + random() % (3 - from);
          const std::shared_lock shared(audit);
          const std::lock_guard first(accounts[from].mutex);
          const std::lock_guard second(accounts[to].mutex);
          const int balance = accounts[from].balance;
          dawdle(random);
          accounts[from].balance = balance - 1;
          ++accounts[to].balance;
        }
      });
    }
  });
}

TEST_P(Stress, EveryContextEndsAndEveryCallbackRunsOrIsStopped) {
  for_each_seed([](Random& seeds) {
    const Context root = Context().with_cancel();
    Mutex mutex;
    std::vector<Context> contexts{root};
    WaitGroup callbacks;
    {
      Crowd crowd(seeds);
      for (int i = 0; i < 8; ++i) {
        crowd.add([&](Random& random) {
          const auto pick = [&] {
            const std::lock_guard guard(mutex);
            return random() % 4 == 0 ? root
                                     : contexts[contexts.size() - 1 - random() % std::min<size_t>(contexts.size(), 8)];
          };
          for (int step = 0; step < 500; ++step, dawdle(random)) {
            const Context child = random() % 2 == 0 ? pick().with_cancel() : pick().with_timeout(random() % 300 * 1us);
            callbacks.add(1);
            const CancelCallback callback = child.on_cancel([&] { callbacks.done(); });
            {
              const std::lock_guard guard(mutex);
              contexts.push_back(child);
            }
            if (random() % 4 == 0 && callback.stop()) callbacks.done();
            if (random() % 4 == 0) child.cancel();
          }
        });
      }
    }
    root.cancel();
    for (const Context& context : contexts) EXPECT_FALSE(context.done().recv());
  });
}

INSTANTIATE_TEST_SUITE_P(Processors, Stress, testing::Values(1, 2, 8), testing::PrintToStringParamName());

}  // namespace
}  // namespace tern::test
