// The services of the corpus that link Tern. cases.h says what each should be found to have.
#include <tern/agent.h>
#include <tern/tern.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "load.h"

namespace corpus {

using namespace std::chrono_literals;
using tern::make;
using tern::Ptr;

struct Record {
  Ptr<Record> next;
  std::array<char, 1000> text{};
};
struct Tag {
  Ptr<Tag> next;
};
struct Image {
  std::array<char, 400'000> pixels{};
};
struct Document {
  std::string body;
};
struct Slow {
  Slow() = default;
  Slow(const Slow&) = delete;
  ~Slow() {
    static tern::Mutex journal;
    const std::lock_guard lock(journal);
    tern::sleep(20ms);
  }

  std::array<char, 4000> state{};
};

Ptr<Record> scratch;
Ptr<Record> chain;
std::deque<Ptr<Record>> queue;
std::unordered_map<size_t, Ptr<Record>> cache;

// What every busy service does beside its own part: garbage, at so many kilobytes a second.
SITE void handle_requests(Load& load, double kilobytes) {
  for (int i = load.due(kilobytes); i > 0; --i) scratch = make<Record>();
}

SITE void cache_record(size_t key) { cache[key] = make<Record>(); }

SITE void keep_records(int count) {
  for (int i = 0; i < count; ++i) chain = make<Record>(chain);
}

SITE void resize_queue(double length) {
  while (static_cast<double>(queue.size()) < length) queue.push_back(make<Record>());
  while (static_cast<double>(queue.size()) > length + 1) queue.pop_front();
}

SITE void lose_blocks(int count, size_t size) {
  for (int i = 0; i < count; ++i) {
    char* const volatile block = new char[size];  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): the fault.
    std::memset(block, 'x', size);
  }
}

// Healthy.

void idle(Load& /*load*/) {}

void steady(Load& load) {
  resize_queue(3000);
  handle_requests(load, 1000);
}

void trickle(Load& load) { handle_requests(load, 20); }

void filled_cache(Load& load) {
  static size_t key = 0;
  for (int i = load.now() < 30 ? load.due(600) : 0; i > 0; --i) cache_record(key++);
  handle_requests(load, 300);
}

void random_cache(Load& load) {
  for (int i = load.due(400); i > 0; --i) cache_record(load.below(10'000));
}

void sawtooth(Load& load) {
  resize_queue(8000 * load.phase(20));
  handle_requests(load, 500);
}

void bursts(Load& load) {
  resize_queue(load.phase(45) < 0.15 ? 12'000 : 500);
  handle_requests(load, 200);
}

void owned_blocks(Load& load) {
  static Ptr<Document> latest;
  for (int i = load.due(20); i > 0; --i) latest = make<Document>(std::string(5000, 'x'));
}

void goroutine_waves(Load& load) {
  for (int i = load.phase(30) < 0.5 ? load.due(20) : 0; i > 0; --i)
    tern::go([time = std::chrono::duration<double>(8 / load.speed())] {
      tern::sleep(std::chrono::round<std::chrono::nanoseconds>(time));
    });
}

// Sick.

void slow_managed(Load& load) { keep_records(load.due(10)); }

void slow_managed_busy(Load& load) {
  steady(load);
  keep_records(load.due(10));
}

void slow_malloc(Load& load) {
  steady(load);
  lose_blocks(load.due(50), 200);
}

struct Shop {
  std::map<size_t, Ptr<Record>> orders;

  SITE void take_order() { orders[orders.size()] = make<Record>(); }
};
Shop* shop = nullptr;  // A local of main's goroutine.

void map_member(Load& load) {
  for (int i = load.due(330); i > 0; --i) shop->take_order();
  handle_requests(load, 300);
}

void late_cache(Load& load) {
  for (int i = load.now() > 60 ? load.due(300) : 0; i > 0; --i) cache_record(cache.size());
}

SITE void abandon_query() {
  tern::go([answer = tern::Chan<int>(0)] { answer.send(1); });
}

void goroutine_leak(Load& load) {
  for (int i = load.due(2); i > 0; --i) abandon_query();
  handle_requests(load, 200);
}

SITE void archive_document() {
  static tern::Vector<Ptr<Document>> archive;
  archive.push_back(make<Document>(std::string(3000, 'x')));
}

void mixed(Load& load) {
  for (int i = load.due(20); i > 0; --i) archive_document();
  handle_requests(load, 300);
}

void past_limit(Load& load) {
  lose_blocks(load.due(60), 4000);
  handle_requests(load, 10);
}

SITE void keep_image() {
  static tern::Vector<Ptr<Image>> images;
  images.push_back(make<Image>());
}

void large_beside_small(Load& load) {
  static Ptr<Tag> tags;
  for (int i = load.due(500); i > 0; --i) tags = make<Tag>(tags);
  if (load.every(4)) keep_image();
  handle_requests(load, 300);
}

SITE void load_batch() { keep_records(40'000); }

void fragmented(Load& load) {
  if (!load.passes(0)) return;
  load_batch();
  for (Ptr<Record> kept = chain; kept; kept = kept->next) {
    for (int i = 0; i < 29 && kept->next; ++i) kept->next = kept->next->next;
  }
  tern::collect();
}

void slow_destructors(Load& load) {
  static Ptr<Slow> latest;
  for (int i = load.due(80); i > 0; --i) latest = make<Slow>();
}

SITE void query_database() {
  for (;;) usleep(2'000'000);
}

void blocked_threads(Load& load) {
  for (int i = load.passes(0) ? 40 : 0; i > 0; --i) tern::go(query_database);
}

// Written after the judge was finished.

struct Session {
  double expires;
  std::string user;
  std::array<char, 600> state{};
};

SITE void open_session(std::deque<Ptr<Session>>& sessions, double expires) {
  sessions.push_back(make<Session>(expires, std::string(200, 'u')));
}

void expiring_sessions(Load& load) {
  static std::deque<Ptr<Session>> sessions;
  for (int i = load.due(100); i > 0; --i) open_session(sessions, load.now() + 45);
  while (!sessions.empty() && sessions.front()->expires < load.now()) sessions.pop_front();
}

void sessions_that_stay(Load& load) {
  static std::deque<Ptr<Session>> sessions;
  static std::vector<Ptr<Session>> forgotten;
  for (int i = load.due(200); i > 0; --i) open_session(sessions, load.now() + 10);
  for (; !sessions.empty() && sessions.front()->expires < load.now(); sessions.pop_front()) {
    if (load.below(10) == 0) forgotten.push_back(sessions.front());
  }
}

void reloaded_table(Load& load) {
  if (load.passes(0) || load.every(40)) {
    const Ptr<Record> old = std::exchange(chain, nullptr);
    keep_records(6000);
    tern::keep_alive(old);
  }
  handle_requests(load, 100);
}

void wandering_queue(Load& load) {
  static double length = 3000;
  for (int i = load.due(5); i > 0; --i) length += (3000 - length) / 100 + load.uniform(-200, 200);
  resize_queue(std::max(length, 0.0));
  handle_requests(load, 400);
}

void worker_pool(Load& load) {
  static const tern::Chan<int> jobs(100);
  static int workers = 0;
  for (int i = load.due(10); i > 0 && workers < 300; --i, ++workers) {
    tern::go([] {
      for (;;) {
        (void)jobs.recv();
        make<Record>();
      }
    });
  }
  for (int i = load.due(100); i > 0 && workers > 0; --i) jobs.send(i);
}

SITE void subscribe() {
  static std::vector<tern::Function<size_t()>> listeners;
  listeners.emplace_back([record = make<Record>()] { return record->text.size(); });
}

void listeners(Load& load) {
  for (int i = load.due(40); i > 0; --i) subscribe();
  sawtooth(load);
}

SITE void start_heartbeat() {
  tern::go([] { tern::sleep(24h); });
}

void heartbeats_beside_pool(Load& load) {
  worker_pool(load);
  for (int i = load.due(1); i > 0; --i) start_heartbeat();
}

void leak_in_bursts(Load& load) {
  lose_blocks(load.every(15) ? 300 : 0, 2000);
  handle_requests(load, 500);
}

void leak_after_warm_up(Load& load) {
  filled_cache(load);
  keep_records(load.due(50));
}

// Written to mislead it.

void uncollected(Load& load) { handle_requests(load, 150); }

// It is done with managed objects before it has had a cycle.
void leak_without_cycles(Load& load) {
  if (load.now() < 20) handle_requests(load, 20);
  lose_blocks(load.due(15), 1000);
}

void goroutines_after_rush(Load& load) {
  for (int i = load.passes(10) ? 600 : 0; i > 0; --i) tern::go([] { tern::sleep(70s); });
  for (int i = load.due(1); i > 0; --i) start_heartbeat();
}

constexpr Service kServices[] = {
    {"idle", idle},
    {"steady", steady},
    {"trickle", trickle},
    {"filled-cache", filled_cache},
    {"random-cache", random_cache},
    {"sawtooth", sawtooth},
    {"bursts", bursts},
    {"owned-blocks", owned_blocks},
    {"goroutine-waves", goroutine_waves},
    {"slow-managed", slow_managed},
    {"slow-managed-busy", slow_managed_busy},
    {"slow-malloc", slow_malloc},
    {"map-member", map_member},
    {"late-cache", late_cache},
    {"goroutine-leak", goroutine_leak},
    {"mixed", mixed},
    {"past-limit", past_limit},
    {"large-beside-small", large_beside_small},
    {"fragmented", fragmented},
    {"slow-destructors", slow_destructors},
    {"blocked-threads", blocked_threads},
    {"expiring-sessions", expiring_sessions},
    {"sessions-that-stay", sessions_that_stay},
    {"reloaded-table", reloaded_table},
    {"wandering-queue", wandering_queue},
    {"worker-pool", worker_pool},
    {"listeners", listeners},
    {"heartbeats-beside-pool", heartbeats_beside_pool},
    {"leak-in-bursts", leak_in_bursts},
    {"leak-after-warm-up", leak_after_warm_up},
    {"uncollected", uncollected},
    {"leak-without-cycles", leak_without_cycles},
    {"goroutines-after-rush", goroutines_after_rush},
};

}  // namespace corpus

int main(int argc, char** argv) {
  return tern::run([&] {
    const auto agent = tern::start_agent();
    if (!agent) return 1;
    corpus::Shop shop;
    corpus::shop = &shop;
    return corpus::serve(corpus::kServices, argc, argv, [](const corpus::Load& load) {
      // The runtime's cycle of every two minutes does not know of a faster clock.
      if (load.speed() > 1 && load.every(120)) tern::collect();
      tern::sleep(corpus::Load::kTick);
    });
  });
}
