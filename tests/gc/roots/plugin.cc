// A plugin for loader_test.cc. Its initialiser runs while dlopen holds the loader's lock.
#include <atomic>
#include <thread>

#include "tern/tern.h"

namespace {

std::atomic<long> destroyed{0};

struct Mortal {
  ~Mortal() { ++destroyed; }
};

tern::Ptr<long> global;
thread_local tern::Ptr<long> per_thread;

// It is the collector that starts the first goroutine, for the destructors.
const long kDestroyedWhileLoading = [] {
  std::thread([] {
    for (int i = 0; i < 1000; ++i) tern::make<Mortal>();
  }).join();
  while (destroyed == 0) tern::collect();
  tern::WaitGroup group;
  group.go([] { global = tern::make<long>(42); });
  group.wait();
  return destroyed.load();
}();

}  // namespace

extern "C" long destroyed_while_loading() { return kDestroyedWhileLoading; }
extern "C" const long* plugins_global() { return global.get(); }
extern "C" const long* plugins_thread_local() { return (per_thread = tern::make<long>(42)).get(); }
