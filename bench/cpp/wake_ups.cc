// How long a goroutine that has reason to run waits for it. Each workload reports its median as `delay`.
#include <tern/tern.h>

#include <atomic>
#include <chrono>
#include <string_view>
#include <thread>
#include <vector>

#include "background.h"
#include "workload.h"

namespace bench {
namespace {

template <typename Measure>
uint64_t report_median(int64_t rounds, Measure measure) {
  const Timed timed;
  std::vector<double> delays(rounds);
  for (double& delay : delays) delay = measure();
  report("delay", percentile(delays, 0.5));
  return delays.size();
}

// By how much a sleep of 100 us overruns, on an idle runtime.
uint64_t short_sleep(Arguments args) {
  return report_median(args[0], [] {
    const double start = now();
    tern::sleep(std::chrono::microseconds(100));
    return now() - start - 100e-6;
  });
}

uint64_t short_sleep_thread(Arguments args) {
  uint64_t sleeps = 0;
  tern::blocking([&] { std::thread([&] { sleeps = short_sleep(args); }).join(); });
  return sleeps;
}

// After a rally the scheduler keeps the two on one processor, and must notice that the waker now spins.
uint64_t wake_after_rally(Arguments args) {
  return report_median(args[1], [&] {
    const tern::Chan<bool> ball(0);
    std::atomic<bool> started = false;
    tern::WaitGroup group;
    group.go([&] {
      while (*ball.recv()) {
      }
      started = true;
    });
    // Once the receiver waits, every other send finds it waiting. After an even number, the last one does.
    tern::sleep(std::chrono::milliseconds(2));
    for (int64_t i = 0; i < args[0]; ++i) ball.send(true);
    const double start = now();
    ball.send(false);
    while (!started) {
    }
    return now() - start;
  });
}

// A round trip over loopback, while no processor is ever idle to wait for the sockets.
uint64_t echo_beside_yields(Arguments args) {
  const tern::net::Listener listener = tern::net::listen("127.0.0.1:0").value();
  tern::WaitGroup server;
  const tern::net::Conn client = tern::net::dial(listener.address()).value();
  server.go([conn = listener.accept().value()] {
    for (char byte[1]; conn.read(byte).value_or(0) == 1;) conn.write(std::string_view(byte, 1)).value();
  });
  const Looping loops(args[0], [] { tern::yield(); });
  const uint64_t trips = report_median(args[1], [&] {
    char byte[1];
    const double start = now();
    client.write("x").value();
    client.read(byte).value();
    return now() - start;
  });
  client.close();
  return trips;
}

const Register kWorkloads{
    {"short-sleep", "SLEEPS", short_sleep},
    {"short-sleep-thread", "SLEEPS", short_sleep_thread},
    {"wake-after-rally", "SENDS ROUNDS", wake_after_rally},
    {"echo-beside-yields", "LOOPS TRIPS", echo_beside_yields},
};

}  // namespace
}  // namespace bench
