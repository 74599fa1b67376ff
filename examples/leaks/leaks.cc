// A service with every fault that `tern doctor` knows. docs/leaks.md walks through finding them.
#include <tern/agent.h>
#include <tern/tern.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

using namespace std::chrono_literals;
using tern::make;
using tern::Ptr;

namespace {

constexpr size_t kMiB = size_t{1} << 20;
// The leaks stop after ten minutes, at about 1.5 GiB.
constexpr int kMaxRounds = 60'000;

// A global map that only grows: nobody logs out.
struct Session {
  uint64_t id;
  tern::String user;
  std::array<char, 2000> preferences;
};
std::unordered_map<std::string, Ptr<Session>> sessions;

void log_in(int round) {
  for (uint64_t id = uint64_t{4} * round; id < uint64_t{4} * (round + 1); ++id)
    sessions[std::to_string(id)] = make<Session>(id, tern::String("guest"));
}

// A type that grows: the log keeps every event.
struct Event {
  Ptr<Event> earlier;
  std::array<char, 1000> text;
};
struct AuditLog {
  Ptr<Event> newest;
};
const Ptr<AuditLog> audit_log = make<AuditLog>();

void audit(int /*round*/) {
  for (int i = 0; i < 8; ++i) audit_log->newest = make<Event>(audit_log->newest);
}

// Small slices that pin large arrays: only the header was wanted.
struct Upload {
  tern::Slice<char> header;
};
tern::Vector<Ptr<Upload>> uploads;

void receive_upload(int round) {
  if (round >= 16) return;
  const tern::Slice<char> body(kMiB, 'x');
  uploads.push_back(make<Upload>(body.first(64)));
}

// Leaked goroutines: the caller gives up, and nobody is left to receive.
void query_with_timeout(int round) {
  if (round >= 50 && round % 20 != 0) return;
  const tern::Chan<int> answer(0);
  tern::go({.name = "query"}, [answer] {
    tern::sleep(1ms);
    answer.send(42);
  });
}

// A cycle through a container that the collector does not manage: Route hides its Ptr from the vector.
struct Peer;
struct Route {
  Ptr<Peer> to;
  int cost;
};
struct Peer {
  std::vector<Route> routes;
  std::array<char, 400> state{};
};

void connect_peers(int /*round*/) {
  const Ptr<Peer> left = make<Peer>();
  const Ptr<Peer> right = make<Peer>();
  left->routes.push_back({right, 1});
  right->routes.push_back({left, 1});
}

// Blocks of malloc's that are never freed.
[[gnu::noinline]] void copy_request(int round) {
  constexpr size_t kSize = 4000;
  for (int i = 0; i < (round < 50 ? 50 : 1); ++i) {
    char* const volatile copy = new char[kSize];  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): the fault.
    std::memset(copy, 'x', kSize);
  }
}

// Oversized pooled items: a few large replies have grown their buffers, and small ones keep those in use.
struct Buffer {
  tern::Vector<char> bytes;
};
tern::Pool<Buffer> buffers;

void render_replies(int round) {
  std::array<Ptr<Buffer>, 16> in_use;
  for (size_t i = 0; i < in_use.size(); ++i) {
    in_use[i] = buffers.get();
    in_use[i]->bytes.resize(round % 500 == 0 && i < 4 ? 4 * kMiB : 1000);
  }
  for (const Ptr<Buffer>& buffer : in_use) buffers.put(buffer);
}

// A stale word: an idle worker still points at the job that it did long ago, and each job at the next.
struct Job {
  Ptr<Job> next;
  std::array<char, 200> payload;
};
Ptr<Job> newest_job;

void queue_jobs(int round) {
  if (round == 0) {
    newest_job = make<Job>();
    tern::WaitGroup started;
    started.add(1);
    tern::go({.name = "worker"}, [&started] {
      const Ptr<Job> job = newest_job;
      started.done();
      tern::sleep(24h);
      tern::keep_alive(job);  // A compiler may leave the word there without this.
    });
    started.wait();
  }
  for (int i = 0; i < 100 && round < kMaxRounds; ++i) newest_job = newest_job->next = make<Job>();
}

// The last three are faults of tuning, under a steady load.
struct Tree {
  Ptr<Tree> left;
  Ptr<Tree> right;
};
Ptr<Tree> live_data;

Ptr<Tree> grow_tree(int depth) {
  return depth == 0 ? make<Tree>() : make<Tree>(grow_tree(depth - 1), grow_tree(depth - 1));
}

void start_load(int gc_percent) {
  tern::set_gc_percent(gc_percent);
  live_data = grow_tree(21);
  tern::collect();
}

void churn(int trees) {
  for (int i = 0; i < trees; ++i) grow_tree(10);
}

void thrash(int round) {
  if (round == 0) {
    start_load(100);
    tern::set_memory_limit(static_cast<int64_t>(tern::mem_stats().limit_used + 2 * kMiB));
  }
  churn(200);
}

void outrun_collector(int round) {
  if (round == 0) start_load(5);
  churn(2000);
}

void overshoot_container(int round) {
  if (round != 0) return churn(1);
  tern::set_memory_limit(INT64_MAX);
  start_load(10'000);
}

struct Fault {
  std::string_view name;
  void (*step)(int round);
  bool by_default = true;
};
constexpr std::array kFaults{Fault{"map", log_in},
                             Fault{"growth", audit},
                             Fault{"slice", receive_upload},
                             Fault{"goroutines", query_with_timeout},
                             Fault{"cycle", connect_peers},
                             Fault{"malloc", copy_request},
                             Fault{"pool", render_replies},
                             Fault{"stale", queue_jobs, false},
                             Fault{"thrash", thrash, false},
                             Fault{"assists", outrun_collector, false},
                             Fault{"goal", overshoot_container, false}};

int serve(const std::vector<Fault>& faults) {
  constexpr int kWarmUpRounds = 60;
  const tern::Context running = tern::notify_context({}, {SIGTERM, SIGINT});
  const auto agent = tern::start_agent();
  if (!agent) return 1;
  for (int round = 0; !running.err(); round += static_cast<int>(round < kMaxRounds)) {
    for (const Fault& fault : faults) {
      if (round < kMaxRounds || !fault.by_default) fault.step(round);
    }
    if (round == kWarmUpRounds) {
      std::printf("leaking; try `tern doctor %d`\n", getpid());
      std::fflush(stdout);
    }
    tern::sleep(10ms);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<Fault> faults;
  for (const std::string_view name : std::span(argv + 1, argc - 1)) {
    const auto* const fault = std::ranges::find(kFaults, name, &Fault::name);
    if (fault == kFaults.end()) {
      std::fputs(
          "usage: leaks [map] [growth] [slice] [goroutines] [cycle] [malloc] [pool]   (default: all of these)\n"
          "       leaks stale | thrash | assists | goal\n",
          stderr);
      return 2;
    }
    faults.push_back(*fault);
  }
  if (faults.empty()) std::ranges::copy_if(kFaults, std::back_inserter(faults), &Fault::by_default);
  return tern::run([&] { return serve(faults); });
}
