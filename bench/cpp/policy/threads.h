#pragma once

#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace bench {

inline void on_threads(int64_t workers, const std::function<void(int64_t)>& work) {
  std::vector<std::jthread> threads;
  for (int64_t worker = 0; worker < workers; ++worker) threads.emplace_back(work, worker);
}

}  // namespace bench
