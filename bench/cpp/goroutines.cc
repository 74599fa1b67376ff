// The scheduler and its primitives.
#include <tern/tern.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>
#include <vector>

#include "background.h"
#include "policy.h"
#include "workload.h"

namespace bench {
namespace {

using tern::Chan;
using tern::WaitGroup;

uint64_t spawn(Arguments args) {
  const Timed timed;
  std::atomic<uint64_t> sum = 0;
  for (int64_t round = 0; round < args[1]; ++round) {
    WaitGroup group;
    for (int64_t i = 0; i < args[0]; ++i) group.go([&sum, i] { sum += i; });
  }
  return sum;
}

uint64_t yield(Arguments args) {
  const Timed timed;
  std::atomic<uint64_t> sum = 0;
  parallel(args[0], [&](int64_t) {
    int64_t yields = 0;
    for (; yields < args[1]; ++yields) tern::yield();
    sum += yields;
  });
  return sum;
}

uint64_t round_trip(Arguments args) {
  const Timed timed;
  const Chan<uint64_t> ping(0);
  const Chan<uint64_t> pong(0);
  tern::go([=] {
    for (const uint64_t value : ping) pong.send(value + 1);
  });
  uint64_t value = 0;
  for (int64_t i = 0; i < args[0]; ++i) {
    ping.send(value);
    value = *pong.recv();
  }
  ping.close();
  return value;
}

void send_numbers(const Chan<uint64_t>& channel, int64_t count) {
  for (int64_t i = 0; i < count; ++i) channel.send(i);
}

uint64_t buffered_channel(Arguments args) {
  const Timed timed;
  const Chan<uint64_t> channel(128);
  tern::go([=] {
    parallel(4, [&](int64_t) { send_numbers(channel, args[0]); });
    channel.close();
  });
  std::atomic<uint64_t> sum = 0;
  parallel(4, [&](int64_t) {
    uint64_t received = 0;
    for (const uint64_t value : channel) received += value;
    sum += received;
  });
  return sum;
}

uint64_t select(Arguments args) {
  const Timed timed;
  const Chan<uint64_t> channels[] = {Chan<uint64_t>(16), Chan<uint64_t>(16), Chan<uint64_t>(16), Chan<uint64_t>(16)};
  for (const Chan<uint64_t>& channel : channels) tern::go([=] { send_numbers(channel, args[0]); });
  uint64_t sum = 0;
  const auto add = [&](std::optional<uint64_t> value) { sum += *value; };
  for (int64_t i = 0; i < 4 * args[0]; ++i) {
    tern::select(tern::on_recv(channels[0], add), tern::on_recv(channels[1], add), tern::on_recv(channels[2], add),
                 tern::on_recv(channels[3], add));
  }
  return sum;
}

uint64_t contended_mutex(Arguments args) {
  const Timed timed;
  tern::Mutex mutex;
  uint64_t sum = 0;
  parallel(args[0], [&](int64_t) {
    for (int64_t i = 0; i < args[1]; ++i) {
      const std::lock_guard lock(mutex);
      sum += i;
    }
  });
  return sum;
}

uint64_t timer(Arguments args) {
  const Timed timed;
  uint64_t stopped = 0;
  for (int64_t i = 0; i < args[0]; ++i) {
    const tern::Timer alarm(std::chrono::hours(1));
    stopped += alarm.stop() ? 1 : 0;
  }
  return stopped;
}

// What a server does for each request.
uint64_t timeout(Arguments args) {
  const Timed timed;
  const tern::Context server = tern::Context().with_cancel();
  uint64_t cancelled = 0;
  for (int64_t i = 0; i < args[0]; ++i) {
    const tern::Context request = server.with_timeout(std::chrono::hours(1));
    request.cancel();
    cancelled += request.err() ? 1 : 0;
  }
  return cancelled;
}

// Each goroutine starts ten more and adds up their answers.
void skynet_node(const Chan<uint64_t>& parent, uint64_t first, uint64_t leaves) {
  if (leaves < 10) return parent.send(first);
  const Chan<uint64_t> children(10);
  for (uint64_t i = 0; i < 10; ++i) tern::go([=] { skynet_node(children, first + i * leaves / 10, leaves / 10); });
  uint64_t sum = 0;
  for (int i = 0; i < 10; ++i) sum += *children.recv();
  parent.send(sum);
}

uint64_t skynet(Arguments args) {
  const Timed timed;
  const Chan<uint64_t> result(1);
  skynet_node(result, 0, args[0]);
  return *result.recv();
}

[[gnu::noinline]] uint64_t do_job(uint64_t value, int64_t steps) {
  for (int64_t step = 0; step < steps; ++step) value = mix(value + 1);
  return value;
}

// Jobs of a few microseconds, which are worth spreading over processors although they come through a channel. The
// runtime's share is the CPU time beyond that of the same jobs in a plain loop.
uint64_t worker_pool(Arguments args) {
  const double before = cpu_time();
  uint64_t plain = 0;
  for (int64_t i = 0; i < args[0]; ++i) plain += do_job(i, args[1]);
  std::atomic<uint64_t> sum = plain;
  const double between = cpu_time();
  const Timed timed;
  const Chan<uint64_t> jobs(args[2]);
  tern::go([=] {
    send_numbers(jobs, args[0]);
    jobs.close();
  });
  parallel(4, [&](int64_t) {
    uint64_t own = 0;
    for (const uint64_t value : jobs) own += do_job(value, args[1]);
    sum += own;
  });
  report("runtime_share", std::max(1 - (between - before) / (cpu_time() - between), 0.0));
  return sum;
}

uint64_t parked_memory(Arguments args) {
  const double before = resident_bytes();
  const Timed timed;
  const Parked parked(args[0]);
  const uint64_t started = parked.await_start(args[0]);
  report("bytes_each", (resident_bytes() - before) / static_cast<double>(args[0]));
  return started;
}

// For one processor, and few enough goroutines that the spawner ends within its time slice.
uint64_t unstarted_memory(Arguments args) {
  Parked(1).await_start(1);
  const double before = resident_bytes();
  const Timed timed;
  const Parked parked(args[0]);
  report("bytes_each", (resident_bytes() - before) / static_cast<double>(args[0]));
  return parked.await_start(args[0]);
}

uint64_t ticker_beside_hogs(Arguments args) {
  const Looping hogs(args[0], [] {});
  return watch_ticker(args[1]);
}

double median_collection(int64_t cycles) {
  std::vector<double> times;
  for (int64_t i = 0; i < cycles; ++i) {
    const double start = now();
    tern::collect();
    times.push_back(now() - start);
  }
  return percentile(times, 0.5);
}

uint64_t collect_beside_hogs(Arguments args) {
  const double usual = median_collection(args[1]);
  const Looping hogs(args[0], [] {});
  const Timed timed;
  report("delay", std::max(median_collection(args[1]) - usual, 0.0));
  return tern::mem_stats().num_forced_gc;
}

const Register kWorkloads{
    {"spawn", "GOROUTINES ROUNDS", spawn},
    {"yield", "GOROUTINES YIELDS", yield},
    {"round-trip", "COUNT", round_trip},
    {"buffered-channel", "SENDS_EACH", buffered_channel},
    {"select", "SENDS_EACH", select},
    {"mutex", "GOROUTINES LOCKS", contended_mutex},
    {"timer", "COUNT", timer},
    {"timeout", "COUNT", timeout},
    {"skynet", "LEAVES", skynet},
    {"worker-pool", "JOBS STEPS CAPACITY", worker_pool},
    {"parked-memory", "GOROUTINES", parked_memory},
    {"unstarted-memory", "GOROUTINES", unstarted_memory},
    {"ticker-beside-hogs", "HOGS TICKS", ticker_beside_hogs},
    {"collect-beside-hogs", "HOGS CYCLES", collect_beside_hogs},
};

}  // namespace
}  // namespace bench
