// Built with a sanitizer, against the ordinary runtime. With "race" or "overrun" it has that fault; otherwise none.
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <string>

#include "tern/tern.h"

namespace {

using namespace tern;
using namespace std::chrono_literals;

// One goroutine writes and then calls `publish`. Another calls `await` and then reads.
template <typename Publish, typename Await>
void hand_over(Publish publish, Await await) {
  const auto data = std::make_unique<std::string>();
  WaitGroup group;
  group.go([&] {
    data->assign(100, 'x');
    publish();
  });
  group.go([&] {
    await();
    data->append("y");
  });
}

void use_every_primitive() {
  for (const int capacity : {0, 1}) {
    const Chan<std::string> chan(capacity);
    hand_over([&] { chan.send(std::string(50, 'z')); }, [&] { chan.recv(); });
    hand_over([&] { select(on_send(chan, ""), on_recv(after(1h))); },
              [&] { select(on_recv(chan), on_recv(after(1h))); });
    hand_over([&] { chan.close(); }, [&] { chan.recv(); });
  }
  WaitGroup unordered;
  for (int i = 0; i < 4; ++i) unordered.go([] { errno = 0; });
  const Chan<Unit> unbuffered(0);
  hand_over([&] { unbuffered.recv(); }, [&] { unbuffered.send({}); });

  Mutex mutex;
  mutex.lock();
  hand_over([&] { mutex.unlock(); }, [&] { const std::lock_guard guard(mutex); });
  RwMutex shared;
  shared.lock();
  hand_over([&] { shared.unlock(); }, [&] { shared.lock_shared(); });
  hand_over([&] { shared.unlock_shared(); }, [&] { const std::lock_guard guard(shared); });
  WaitGroup group;
  group.add(1);
  hand_over([&] { group.done(); }, [&] { group.wait(); });
  const Context context = Context().with_cancel();
  hand_over([&] { context.cancel(); }, [&] { context.done().recv(); });
  const Chan<Unit> fired(1);
  hand_over([&] { Timer(10us, [=] { fired.send({}); }); }, [&] { fired.recv(); });

  Semaphore slots(1);
  slots.acquire();
  hand_over([&] { slots.release(); }, [&] { slots.acquire(); });

  Cond cond;
  bool ready = false;
  hand_over(
      [&] {
        const std::lock_guard guard(mutex);
        ready = true;
        cond.notify_all();
      },
      [&] {
        std::unique_lock lock(mutex);
        cond.wait(lock, [&] { return ready; });
      });

  std::array<char, 1> byte{};
  const net::Listener listener = *net::listen("127.0.0.1:0");
  hand_over([&] { net::dial(listener.address())->write("x").value(); }, [&] { listener.accept()->read(byte).value(); });

  try {
    blocking([] { throw std::runtime_error("unwinds a goroutine's stack"); });
  } catch (const std::runtime_error&) {
    yield();
  }
}

void use_structured_concurrency() {
  static Local<std::string> id(inherited);
  id->assign(100, 'x');
  const Labels labels({{"id", *id}});
  std::string shared;
  try {
    ErrGroup group;
    group.set_limit(1);
    for (int i = 0; i < 4; ++i) {
      group.go([&] {
        const Labels inner({{"task", *id}});
        shared += id->append("y");
        throw std::runtime_error(shared);
      });
    }
    group.wait();
  } catch (const std::runtime_error& error) {
    shared = error.what();
  }
  const Context context = Context().with_cancel();
  blocking(context, [&] { context.cancel(); }, [&] { shared += "interrupted"; }).value();
  shared.clear();
}

// The sanitizers wrap these too.
void use_libc() {
  std::recursive_mutex mutex;
  std::atomic<int> left = 4;
  int balance = 0;
  WaitGroup group;
  for (int i = 0; i < 4; ++i) {
    group.go([&] {
      const std::lock_guard guard(mutex);
      const int seen = balance;
      sleep(std::chrono::milliseconds(1));
      if (usleep(20'000) != 0 || poll(nullptr, 0, 20) != 0) std::puts("a wait was cut short");
      balance = seen + 1;
      --left;
    });
  }
  while (left != 0) collect();
  group.wait();
  if (balance != 4) std::puts("the lock did not exclude");
}

}  // namespace

int main(int argc, char** argv) {
  const std::string fault = argc == 2 ? argv[1] : "";
  return run([&] {
    if (fault == "race") {
      // One after the other, since TSan can miss two accesses at once. A relaxed flag does not order them.
      std::atomic<bool> written = false;
      hand_over([&] { written.store(true, std::memory_order_relaxed); },
                [&] {
                  while (!written.load(std::memory_order_relaxed)) yield();
                });
    }
    if (fault == "overrun") {
      WaitGroup().go([argc] {
        volatile char local[2] = {};
        yield();
        *(local + argc) = 1;
      });
    }
    for (int round = 0; fault.empty() && round < 30; ++round) use_every_primitive();
    for (int round = 0; fault.empty() && round < 30; ++round) use_structured_concurrency();
    if (fault.empty()) use_libc();
    std::puts("finished");
  });
}
