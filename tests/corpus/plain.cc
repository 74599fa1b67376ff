// The services of the corpus that know nothing of Tern, and run under the preload.
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "load.h"

namespace corpus {

std::deque<std::string> queue;

// Blocks of many sizes, each of which lives for the next thousand.
SITE void handle_requests(Load& load, double a_second) {
  static std::vector<std::string> recent(1000);
  static size_t next = 0;
  for (int i = load.due(a_second); i > 0; --i) recent[next++ % recent.size()] = std::string(20 + load.below(2000), 'x');
}

SITE void resize_queue(double length) {
  while (static_cast<double>(queue.size()) < length) queue.emplace_back(1000, 'x');
  while (static_cast<double>(queue.size()) > length + 1) queue.pop_front();
}

// Healthy.

void churn(Load& load) { handle_requests(load, 500); }

void sawtooth(Load& load) {
  resize_queue(10'000 * load.phase(25));
  handle_requests(load, 200);
}

void lru(Load& load) {
  for (int i = load.due(300); i > 0; --i) queue.emplace_back(1000, 'x');
  while (queue.size() > 10'000) queue.pop_front();
}

// Sick.

SITE void remember_client(size_t size) {
  static std::list<std::string> clients;
  clients.emplace_back(size, 'x');
}

void slow_leak(Load& load) {
  for (int i = load.due(20); i > 0; --i) remember_client(460);
  handle_requests(load, 500);
}

void leak_under_sawtooth(Load& load) {
  for (int i = load.due(100); i > 0; --i) remember_client(1000);
  resize_queue(5000 * load.phase(15));
}

SITE void append_to_log(size_t bytes) {
  static std::vector<char> log;
  log.insert(log.end(), bytes, 'x');
}

void doubling_vector(Load& load) { append_to_log(size_t{1000} * load.due(100)); }

// Written after the judge was finished.

void thread_per_request(Load& load) {
  for (int i = load.due(3); i > 0; --i) {
    std::thread([size = 1000 + load.below(100'000)] {
      const std::vector<std::string> parts(10, std::string(size, 'x'));
      std::this_thread::sleep_for(std::chrono::seconds(2));
    }).detach();
  }
}

void flushed_batches(Load& load) {
  static std::map<uint64_t, std::string> batch;
  for (int i = load.due(300); i > 0; --i) batch.emplace(batch.size(), std::string(100 + load.below(800), 'x'));
  if (load.every(50)) batch.clear();
}

struct Peer {
  std::shared_ptr<Peer> other;
  std::array<char, 300> state{};
};

SITE void pair_peers() {
  const auto left = std::make_shared<Peer>();
  left->other = std::make_shared<Peer>();
  left->other->other = left;
}

void shared_cycles(Load& load) {
  for (int i = load.due(40); i > 0; --i) pair_peers();
  lru(load);
}

void lost_mappings(Load& load) {
  constexpr size_t kSize = 16 << 10;
  for (int i = load.due(3); i > 0; --i) {
    void* const pages = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages != MAP_FAILED) std::memset(pages, 'x', kSize);
  }
  handle_requests(load, 200);
}

// Written to mislead it.

// Each thread's cache keeps pages of every size that it has used.
void thread_pool(Load& load) {
  for (int i = load.passes(5) ? 80 : 0; i > 0; --i) {
    std::thread([] {
      for (size_t size = 16; size < 30'000; size += size / 8) std::vector<std::string>(4, std::string(size, 'x'));
      std::this_thread::sleep_for(std::chrono::hours(1));
    }).detach();
  }
  handle_requests(load, 100);
}

// Its pages become resident as it first goes round.
void ring_buffer(Load& load) {
  constexpr size_t kSize = 10'000'000;
  static const auto ring = std::make_unique_for_overwrite<volatile char[]>(kSize);
  static size_t next = 0;
  for (int i = load.due(100); i > 0; --i, next += 1000) ring[next % kSize] = 'x';
}

SITE void load_index(std::vector<std::string>& index) {
  for (std::string& entry : index) entry.assign(200, 'x');
}

// The batch is gone before the agent's next reading.
void pruned_index(Load& load) {
  static std::vector<std::string> index;
  if (!load.passes(5)) return;
  std::vector<std::string> batch(250'000);
  load_index(batch);
  for (size_t i = 0; i < batch.size(); i += 20) index.push_back(std::move(batch[i]));
}

void mappings_under_sawtooth(Load& load) {
  lost_mappings(load);
  resize_queue(10'000 * load.phase(25));
}

SITE void reload_rules() {
  static std::list<std::string> every_version;
  for (int i = 0; i < 1000; ++i) every_version.emplace_back(1000, 'x');
}

void reloads_that_stay(Load& load) {
  if (load.passes(0) || load.every(45)) reload_rules();
  handle_requests(load, 200);
}

constexpr Service kServices[] = {
    {"churn", churn},
    {"sawtooth", sawtooth},
    {"lru", lru},
    {"slow-leak", slow_leak},
    {"leak-under-sawtooth", leak_under_sawtooth},
    {"doubling-vector", doubling_vector},
    {"thread-per-request", thread_per_request},
    {"flushed-batches", flushed_batches},
    {"shared-cycles", shared_cycles},
    {"lost-mappings", lost_mappings},
    {"thread-pool", thread_pool},
    {"ring-buffer", ring_buffer},
    {"pruned-index", pruned_index},
    {"mappings-under-sawtooth", mappings_under_sawtooth},
    {"reloads-that-stay", reloads_that_stay},
};

}  // namespace corpus

int main(int argc, char** argv) {
  return corpus::serve(corpus::kServices, argc, argv,
                       [](const corpus::Load&) { std::this_thread::sleep_for(corpus::Load::kTick); });
}
