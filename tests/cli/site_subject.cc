// Holds memory in ways that are easy to blame on the wrong line or root. It grows for each line of its input, and
// answers with one. Built with TERN_LINKED it is a Tern service; otherwise it has never heard of Tern.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#ifdef TERN_LINKED
#include "tern/agent.h"
#include "tern/tern.h"
#endif

namespace shop {

struct Shape {
  virtual ~Shape() = default;
};
struct Circle final : Shape {
  std::vector<char> pixels = std::vector<char>(200);
};
struct Ticket {
  std::array<char, 100> text;
};

struct Service {
  int port = 0;
  std::map<int, Ticket> sessions;
  std::unordered_map<int, Ticket> index;
  std::list<Ticket> log;
#ifdef TERN_LINKED
  std::map<int, tern::Ptr<Ticket>> orders;
#endif
};

// What a freed object leaves in a block that is then reused: pointers into containers that it does not own.
std::vector<const void*> bystander;

std::vector<std::unique_ptr<Shape>> shapes;
std::vector<std::shared_ptr<Ticket>> shared;
std::vector<std::string> images;
std::vector<std::string> words;
void* volatile lost;

// 30 MB in a few blocks, beside 6 MB in many.
[[gnu::noinline]] void load_images() {
  for (int i = 0; i < 3; ++i) images.emplace_back(10'000'000, 'x');
}
[[gnu::noinline]] void load_words() {
  for (int i = 0; i < 60'000; ++i) words.emplace_back(100, 'x');
}
[[gnu::noinline]] void lose_blocks() {
  for (int i = 0; i < 100; ++i) lost = std::calloc(1, 100'000);
}

[[gnu::noinline]] void add_sessions(Service& service) {
  for (int i = 0; i < 60'000; ++i) service.sessions[static_cast<int>(service.sessions.size())];
}

[[gnu::noinline]] void grow(Service& service) {
  add_sessions(service);
  for (int i = 0; i < 5000; ++i) {
    service.index[static_cast<int>(service.index.size())];
    service.log.emplace_back();
#ifdef TERN_LINKED
    service.orders[static_cast<int>(service.orders.size())] = tern::make<Ticket>();
#endif
  }
  bystander = {&*service.sessions.begin(), &*service.index.begin(), &service.log.front()};
}

[[gnu::noinline]] int run() {
  Service service;
  load_images();
  load_words();
  lose_blocks();
  for (int i = 0; i < 1000; ++i) {
    shapes.push_back(std::make_unique<Circle>());
    shared.push_back(std::make_shared<Ticket>());
  }
  for (int next = '\n'; next != EOF; next = std::getchar()) {
    grow(service);
    std::puts("grown");
    std::fflush(stdout);
  }
  return 0;
}

}  // namespace shop

int main() {
#ifdef TERN_LINKED
  const auto agent = tern::start_agent();
  return tern::run([] { return shop::run(); });
#else
  return shop::run();
#endif
}
