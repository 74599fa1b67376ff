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
};

}  // namespace corpus

int main(int argc, char** argv) {
  return corpus::serve(corpus::kServices, argc, argv,
                       [](const corpus::Load&) { std::this_thread::sleep_for(corpus::Load::kTick); });
}
