// A process to take snapshots of: `snapshot_subject SCENE [COUNT]`. It prints "ready", and on SIGTERM how it fared.
// With TICK set, a goroutine allocates each millisecond and notes its longest delay.
#include <tern/agent.h>
#include <tern/tern.h>

#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "snapshot/capture.h"
#include "tern/v1/runtime.pb.h"

using namespace std::chrono_literals;
using tern::Chan;
using tern::go;
using tern::make;
using tern::Ptr;

namespace scene {

struct Link {
  Ptr<Link> next;
};
Ptr<Link> list;

void build_list(size_t count) {
  for (size_t i = 0; i < count; ++i) list = make<Link>(list);
}

struct Vertex {
  Ptr<Vertex> next;
  Ptr<Vertex> other;
  uint64_t value;
};
Ptr<Vertex> graph;

void build_graph(size_t count) {
  std::mt19937_64 random(1);
  std::vector<Vertex*> all(count);
  for (Vertex*& vertex : all) vertex = (graph = make<Vertex>(graph)).get();
  for (Vertex* vertex : all) vertex->other = Ptr<Vertex>(all[random() % count]);
}

// Writes every page again and again, so that a snapshot would double it.
void scribble(size_t mebibytes) {
  static std::vector<char> memory(mebibytes << 20);
  go([] {
    for (char round = 0;; ++round) {
      for (size_t i = 0; i < memory.size(); i += 4096) *static_cast<volatile char*>(&memory[i]) = round;
    }
  });
}

// Takes its own snapshot. While the copy waits for its reader, it writes over half of what a limit of 128 MiB leaves.
void ambush() {
  build_list(200'000);
  std::vector<char> memory(size_t{64} << 20, 1);
  tern::collect();
  try {
    tern::agent::snapshot::capture({}, {}, [&](auto /*kind*/, auto /*bytes*/) {
      std::memset(memory.data(), 2, size_t{40} << 20);
      siginfo_t ended{};
      waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT | static_cast<int>(__WCLONE));
    });
  } catch (const std::exception& error) {
    std::printf("%s: ", error.what());
  }
}

struct Account {
  std::array<char, 500> profile;
};
struct Order {
  std::array<char, 500> lines;
};
struct Job {
  std::array<char, 500> input;
};
struct Shop {
  std::map<int, Ptr<Order>> orders;
  std::deque<Ptr<Job>> jobs;
};
std::unordered_map<std::string, Ptr<Account>> accounts;

// Fills a global and two members, and drops maps whose keys are in malloc's blocks.
void leak_into_containers() {
  tern::set_gc_percent(-1);
  go({.name = "shop"}, [shop = make<Shop>()] {
    for (int id = 0;; ++id) {
      accounts["a key that is too long to be inline " + std::to_string(id)] = make<Account>();
      shop->orders[id] = make<Order>();
      shop->jobs.push_back(make<Job>());
      make<std::map<std::string, Ptr<Job>>>()->emplace(std::string(1000, 'x'), nullptr);
      if (id % 32 == 0) tern::sleep(5ms);
    }
  });
}

struct Mailbox {
  Chan<int> letters{0};
};
struct Secret {
  std::string owned;
  tern::String managed;
};
struct Holder {
  int padding = 0;
  Ptr<Secret> secret;
};
Holder holder;
Chan<int> global_channel(0);
tern::Weak<Mailbox> weak_mailbox;
std::function<void()> callback;
std::vector<Mailbox*> borrowed_mailboxes;
struct Plain {
  Mailbox* mailbox;
};
Ptr<Plain> plain;

// Each "stuck" goroutine can never wake, and each "wakeable" one can, in a way of its own.
[[gnu::noinline]] void start_goroutines() {
  const auto wakeable = [](auto body) { go({.name = "wakeable"}, std::move(body)); };
  const auto on_mailbox = [&](auto share) {
    const Ptr<Mailbox> mailbox = make<Mailbox>();
    share(mailbox);
    wakeable([mailbox] { mailbox->letters.recv(); });
  };
  wakeable([] { global_channel.recv(); });
  wakeable([] { tern::sleep(1h); });
  wakeable([] { tern::after(1h).recv(); });
  wakeable([] { tern::Context().with_timeout(1h).done().recv(); });
  wakeable([] { tern::select(on_recv(Chan<int>(0), [](auto) {}), on_recv(tern::after(1h), [](auto) {})); });
  on_mailbox([](const Ptr<Mailbox>& mailbox) { weak_mailbox = mailbox; });
  on_mailbox([](const Ptr<Mailbox>& mailbox) { borrowed_mailboxes.push_back(mailbox.get()); });
  on_mailbox([](const Ptr<Mailbox>& mailbox) { plain = make<Plain>(mailbox.get()); });
  on_mailbox([](const Ptr<Mailbox>& mailbox) { callback = [mailbox] { mailbox->letters.send(1); }; });
  on_mailbox([](const Ptr<Mailbox>& mailbox) { tern::Timer(1h, [mailbox] { mailbox->letters.send(1); }); });
  on_mailbox([](const Ptr<Mailbox>& mailbox) {
    std::thread([raw = mailbox.get()] {
      std::this_thread::sleep_for(1h);
      raw->letters.send(1);
    }).detach();
  });
  on_mailbox([&](const Ptr<Mailbox>& mailbox) {
    wakeable([mailbox] {
      tern::blocking([] { std::this_thread::sleep_for(1h); });
      mailbox->letters.send(1);
    });
  });
  wakeable([] {
    tern::WaitGroup group;
    group.go({.name = "wakeable"}, [] { tern::sleep(1h); });
  });
  wakeable([=] {
    const Chan<int> local(0);
    wakeable([&local] {
      global_channel.recv();
      local.send(1);
    });
    local.recv();
  });
  wakeable([] {
    tern::Mutex mutex;
    tern::Cond cond;
    std::unique_lock lock(mutex);
    cond.wait_for(lock, 1h);
  });

  // Many of each, since a word that is left over somewhere hides one.
  for (int i = 0; i < 20; ++i) {
    go({.name = "stuck send"}, [] { Chan<int>(0).send(1); });
    go({.name = "stuck nil"}, [] { Chan<int>().recv(); });
    go({.name = "stuck select"},
       [] { tern::select(on_recv(Chan<int>(0), [](auto) {}), on_send(Chan<int>(0), 1, [] {})); });
    go({.name = "stuck mutex"}, [] {
      const Ptr<tern::Mutex> mutex = make<tern::Mutex>();
      mutex->lock();
      mutex->lock();
    });
    go({.name = "stuck parent"}, [] {
      tern::WaitGroup group;
      group.go({.name = "stuck child"}, [] { Chan<int>(0).recv(); });
    });
  }
}

// Pairs that hand each other fresh channels as fast as they can, so that every state of a wait is met.
void start_traffic() {
  for (int pair = 0; pair < 8; ++pair) {
    go({.name = "busy"}, [] {
      for (;;) {
        const Chan<int> answer(0);
        tern::Mutex mutex;
        tern::WaitGroup group;
        std::unique_lock lock(mutex);
        group.go([&mutex] { const std::lock_guard guard(mutex); });
        go([answer] { answer.send(static_cast<int>(std::string(100, 'x').size())); });
        answer.recv();
        lock.unlock();
      }
    });
  }
}

std::atomic<int> child_signals{0};

int run(std::string_view name, size_t count) {
  const tern::Context running = tern::notify_context({}, {SIGTERM});
  std::signal(SIGCHLD, [](int) { ++child_signals; });
  const auto agent = tern::start_agent();
  if (const char* secret = std::getenv("SECRET")) holder.secret = make<Secret>(secret, tern::String(secret));
  if (name == "list") build_list(count);
  if (name == "graph") build_graph(count);
  if (name == "containers") leak_into_containers();
  if (name == "scribble") scribble(count);
  if (name == "ambush") tern::blocking(ambush);
  if (name == "goroutines") start_goroutines();
  if (name == "traffic") start_traffic();
  tern::free_os_memory();
  std::puts("ready");
  std::fflush(stdout);

  tern::Clock::duration longest{};
  if (std::getenv("TICK") == nullptr) running.done().recv();
  while (!running.err()) {
    const tern::Time before = tern::Clock::now();
    make<std::array<char, 1000>>();
    tern::sleep(1ms);
    longest = std::max(longest, tern::Clock::now() - before);
  }
  std::printf("children %d, longest tick %.1f ms\n",
              child_signals + static_cast<int>(waitpid(-1, nullptr, WNOHANG) >= 0),
              std::chrono::duration<double, std::milli>(longest).count());
  std::fflush(stdout);
  _exit(agent ? 0 : 1);  // Goroutines still use the globals.
}

}  // namespace scene

int main(int argc, char** argv) {
  return tern::run([&] { return scene::run(argc > 1 ? argv[1] : "", argc > 2 ? std::stoul(argv[2]) : 0); });
}
