// Waiting for a thread to have got where it waits, which the kernel knows.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <string>
#include <thread>

#include "tern/base/internal/os.h"
#include "tern/base/process.h"

namespace tern::test {

// Until each other thread of the process is asleep. False if that takes so long that one must be running for good.
[[nodiscard]] inline bool await_sleeping_threads() {
  const auto is_running = [](const std::filesystem::directory_entry& task) {
    const int id = std::stoi(task.path().filename());
    return id != base::os_thread_id() && !base::is_thread_asleep(id);
  };
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/task"), is_running)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  return true;
}

}  // namespace tern::test
