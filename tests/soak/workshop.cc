// The soak's third service, for the parts of the runtime that the examples do not use. A request is a line with a job's
// name and a number. The reply is "ok", or "short" if something ran out. A job that finds damage ends the process.
#include <fcntl.h>
#include <tern/tern.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "common/service.h"
#include "soak/exhaust.h"
#include "tern/base/fatal.h"
#include "tern/gc/testing.h"

namespace {

using namespace std::chrono_literals;
using tern::make;
using tern::Ptr;

// A tree whose shape and contents follow from its id, so the id is the model.
struct Parcel {
  uint64_t id = 0;
  tern::Slice<uint64_t> contents;
  tern::Vector<Ptr<Parcel>> parts;
};

uint64_t part_id(uint64_t id, size_t index) { return id / 4 + index; }
size_t part_count(uint64_t id) { return id < 16 ? 0 : 1 + id % 3; }
size_t word_count(uint64_t id) { return id % 1021 == 0 ? 10'000 : 1 + id % 40; }

Ptr<Parcel> pack(uint64_t id) {
  const Ptr<Parcel> parcel = make<Parcel>(id, tern::Slice<uint64_t>(word_count(id), ~id));
  for (size_t i = 0; i < part_count(id); ++i) parcel->parts.push_back(pack(part_id(id, i)));
  return parcel;
}

void inspect(const Parcel* parcel, uint64_t id) {
  const bool intact = tern::gc::testing::is_allocated(parcel) && parcel->id == id &&
                      parcel->parts.size() == part_count(id) &&
                      std::ranges::count(parcel->contents, ~id) == static_cast<ptrdiff_t>(word_count(id));
  if (!intact) tern::base::fatal("parcel %lu was lost", id);
  for (size_t i = 0; i < part_count(id); ++i) inspect(parcel->parts[i].get(), part_id(id, i));
}

struct Labelled {
  Ptr<Parcel> parcel;
  uint64_t id = 0;

  void check() const {
    if (parcel) inspect(parcel.get(), id);
  }
};

class Job {
 public:
  explicit Job(uint64_t number) : number_(number) {}

  uint64_t number() const { return number_; }
  uint64_t roll(uint64_t sides) { return std::mt19937_64(number_ + rolls_++)() % sides; }
  Labelled parcel() {
    const uint64_t id = roll(4096);
    return {pack(id), id};
  }

  // Runs `step`, and notes a shortage instead of throwing it.
  void attempt(const auto& step) {
    try {
      step();
    } catch (const std::bad_alloc&) {
      ran_short_ = true;
    } catch (const std::system_error&) {
      ran_short_ = true;
    }
  }
  void in_parallel(int count, const auto& step) {
    tern::WaitGroup group;
    for (int i = 0; i < count; ++i) group.go([&] { attempt(step); });
  }
  bool ran_short() const { return ran_short_; }

 private:
  const uint64_t number_;
  std::atomic<uint64_t> rolls_{0};
  std::atomic<bool> ran_short_{false};
};

// Long-lived data, which minor cycles find only through the barrier.
struct Shelf {
  tern::Mutex mutex;
  tern::Map<uint64_t, Labelled> managed;
  std::map<uint64_t, Labelled> unmanaged;
  tern::Weak<Parcel> weak;
  uint64_t weak_id = 0;
};
const Ptr<std::array<Shelf, 8>> shelves = make<std::array<Shelf, 8>>();

void shelve(Job& job) {
  job.in_parallel(4, [&] {
    Labelled held = job.parcel();
    for (int i = 0; i < 8; ++i) {
      Shelf& shelf = (*shelves)[job.roll(shelves->size())];
      const std::lock_guard lock(shelf.mutex);
      Labelled{shelf.weak.lock(), shelf.weak_id}.check();
      std::swap(held, i % 2 == 0 ? shelf.managed[job.roll(16)] : shelf.unmanaged[job.roll(16)]);
      held.check();
      shelf.weak = held.parcel;
      shelf.weak_id = held.id;
      if (!held.parcel) held = job.parcel();
    }
  });
}

void relay(Job& job) {
  const tern::Chan<Labelled> belt(job.roll(3));
  std::atomic<int> in_transit = 0;
  tern::WaitGroup receivers;
  for (int i = 0; i < 3; ++i) {
    receivers.go([&] {
      for (const Labelled& item : belt) {
        item.check();
        --in_transit;
      }
    });
  }
  job.in_parallel(8, [&] {
    tern::select(tern::on_send(belt, job.parcel(), [&] { ++in_transit; }),
                 tern::on_recv(tern::after(job.roll(200) * 1us), [](auto) {}));
  });
  belt.close();
  receivers.wait();
  TERN_CHECK(in_transit == 0);
}

void block(Job& job) {
  job.in_parallel(6, [&] {
    const Labelled before = job.parcel();
    const Labelled during = tern::blocking([&] {
      std::this_thread::sleep_for(job.roll(3000) * 1us);
      return job.parcel();
    });
    before.check();
    during.check();
  });
}

// Without a call that could yield, and with only a raw pointer.
void spin(Job& job) {
  job.in_parallel(2, [&] {
    const uint64_t id = job.roll(4096);
    tern::Ptr<Parcel> parcel = pack(id);
    const Parcel* const raw = parcel.get();
    parcel.reset();
    for (const auto end = tern::Clock::now() + (job.roll(16) == 0 ? 25ms : 0ms); tern::Clock::now() < end;) {
    }
    inspect(raw, id);
  });
}

void use_a_thread(Job& job) {
  static thread_local Labelled kept;
  Labelled result;
  tern::blocking([&] {
    std::thread([&] {
      job.attempt([&] {
        kept = job.parcel();
        result = job.parcel();
        kept.check();
      });
    }).join();
  });
  result.check();
}

struct Mortal {
  ~Mortal() {
    TERN_CHECK(!std::exchange(destroyed, true));
    item.check();
  }

  Labelled item;
  std::string owned;
  bool destroyed = false;
};

void destroy(Job& job) {
  static tern::Pool<Labelled> pool;
  const Ptr<Labelled> pooled = pool.get();
  pooled->check();
  *pooled = job.parcel();
  for (int i = 0; i < 8; ++i) make<Mortal>(*pooled, std::string(job.roll(20'000), 'x'));
  pool.put(pooled);
}

void unwind(Job& job) {
  job.in_parallel(4, [&] {
    const tern::Context context = tern::Context().with_timeout(job.roll(2000) * 1us);
    try {
      throw job.parcel();
    } catch (const Labelled& thrown) {
      context.done().recv();
      thrown.check();
    }
  });
}

template <typename T>
T or_throw(tern::Result<T> result) {
  if (!result) throw std::system_error(result.error());
  return std::move(*result);
}

void dial(Job& job) {
  const tern::net::Listener listener = or_throw(tern::net::listen("127.0.0.1:0"));
  const tern::net::Conn near = or_throw(tern::net::dial(listener.address()));
  const tern::net::Conn far = or_throw(listener.accept());
  const char sent = static_cast<char>(job.roll(128));
  char received = -1;
  or_throw(near.write({&sent, 1}));
  TERN_CHECK(or_throw(far.read({&received, 1})) == 1 && received == sent);
}

// Takes as many MiB as it can, up to the number, from make and malloc in turn.
void fill(Job& job) {
  tern::Vector<Labelled> parcels;
  tern::Vector<tern::Slice<char>> arrays;
  std::vector<std::string> blocks;
  job.attempt([&] {
    for (uint64_t i = 0; i < 8 * job.number(); ++i) {
      parcels.push_back(job.parcel());
      arrays.emplace_back(60'000, 'x');
      blocks.emplace_back(60'000, 'x');
    }
  });
  for (const Labelled& item : parcels) item.check();
}

void hold_mappings(Job& job) {
  static std::optional<tern::soak::AllMappings> held;
  held.reset();
  if (job.number() != 0 && tern::soak::AllMappings::are_few_enough()) held.emplace();
}

// Faults for `--plant`, to show that the driver notices each.

void lose_an_object(Job& /*job*/) {
  volatile uintptr_t hidden = 0;  // From the collector. The thread takes its stack with it.
  std::thread([&] { hidden = ~reinterpret_cast<uintptr_t>(pack(100).get()); }).join();
  tern::collect();
  inspect(reinterpret_cast<const Parcel*>(~hidden), 100);
}

void leak_memory(Job& /*job*/) {
  static tern::Vector<tern::Slice<char>> leaked;
  leaked.emplace_back(32 << 20, 'x');
}

void leak_threads(Job& /*job*/) {
  for (int i = 0; i < 16; ++i) std::thread(pause).detach();
}

const std::map<std::string_view, void (*)(Job&)> jobs{
    {"shelve", shelve},
    {"relay", relay},
    {"block", block},
    {"spin", spin},
    {"thread", use_a_thread},
    {"destroy", destroy},
    {"unwind", unwind},
    {"dial", dial},
    {"fill", fill},
    {"mappings", hold_mappings},
    {"procs", [](Job& job) { tern::set_max_procs(static_cast<int>(job.number())); }},
    {"lost-object", lose_an_object},
    {"hang", [](Job&) { (*shelves)[0].mutex.lock(); }},
    {"memory-leak", leak_memory},
    {"thread-leak", leak_threads},
    {"descriptor-leak", [](Job&) { TERN_CHECK(open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0); }},
};

// A client sends a request in one piece, and waits for the reply.
void serve_client(const tern::net::Conn& conn, const service::Shutdown& shutdown) {
  std::array<char, 64> buffer;
  for (;;) {
    const std::string_view line(buffer.data(), conn.read(buffer, shutdown.draining).value_or(0));
    if (!line.ends_with('\n')) return;
    const size_t space = line.find(' ');
    Job job(std::strtoull(&line[space], nullptr, 10));
    job.attempt([&] { jobs.at(line.substr(0, space))(job); });
    if (!conn.write(job.ran_short() ? "short\n" : "ok\n")) return;
  }
}

}  // namespace

int main(int argc, char** argv) {
  return tern::run([&] { return service::serve(argc, argv, "127.0.0.1:0", serve_client); });
}
