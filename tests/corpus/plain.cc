// The services of the corpus that know nothing of Tern, and run under the preload.
#include <sys/mman.h>

#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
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

constexpr Service kServices[] = {
    {"churn", churn},
    {"sawtooth", sawtooth},
    {"lru", lru},
    {"slow-leak", slow_leak},
    {"leak-under-sawtooth", leak_under_sawtooth},
    {"doubling-vector", doubling_vector},
};

}  // namespace corpus

int main(int argc, char** argv) {
  return corpus::serve(corpus::kServices, argc, argv,
                       [](const corpus::Load&) { std::this_thread::sleep_for(corpus::Load::kTick); });
}
