// A policy says how a program manages memory and runs work in parallel. The include path picks one, so that all the
// C++ peers are built from the same workloads. This is Tern's.
#pragma once

#include <tern/tern.h>

#include <cstdlib>
#include <functional>

#include "policy/threads.h"

namespace bench {

template <typename T>
using Ref = tern::Ptr<T>;

template <typename T>
using Array = tern::Vector<T>;

using tern::blocking;
using tern::make;

inline constexpr bool kCollected = true;

inline void offer_turn() { tern::yield(); }

inline bool on_plain_threads() { return std::getenv("BENCH_PLAIN_THREADS") != nullptr; }

inline void host(const std::function<void()>& work) {
  if (on_plain_threads()) return work();
  tern::run([&] {
    work();
    return 0;
  });
}

inline void parallel(int64_t workers, const std::function<void(int64_t)>& work) {
  if (on_plain_threads()) return on_threads(workers, work);
  tern::WaitGroup group;
  for (int64_t worker = 0; worker < workers; ++worker) group.go([&work, worker] { work(worker); });
}

}  // namespace bench
