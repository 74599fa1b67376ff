// Code that runs as a thread ends.
#pragma once

#include <pthread.h>

#include <climits>
#include <functional>

namespace tern::test {

inline constexpr int kDestructorRounds = PTHREAD_DESTRUCTOR_ITERATIONS;

// Runs `body` on a new thread, and `last` in that round of its key destructors, from 1. Returns once it has ended.
inline void end_a_thread_with(int round, const std::function<void()>& last, const std::function<void()>& body = [] {}) {
  struct Ending {
    pthread_key_t key;
    int rounds_left;
    const std::function<void()>& last;
  } ending{{}, round, last};
  pthread_key_create(&ending.key, [](void* erased) {
    Ending& mine = *static_cast<Ending*>(erased);
    --mine.rounds_left == 0 ? mine.last() : void(pthread_setspecific(mine.key, &mine));
  });
  // Not std::thread, which would be the first to call malloc and free on it.
  std::function<void()> start = [&] {
    body();
    pthread_setspecific(ending.key, &ending);
  };
  pthread_t thread{};
  const auto entry = [](void* erased) -> void* { return (*static_cast<std::function<void()>*>(erased))(), nullptr; };
  pthread_create(&thread, nullptr, entry, &start);
  pthread_join(thread, nullptr);
  pthread_key_delete(ending.key);
}

}  // namespace tern::test
