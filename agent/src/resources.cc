#include "resources.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <vector>

#include "tern/agent/error.h"
#include "tern/agent/file.h"
#include "tern/base/os.h"

namespace tern::agent {
namespace {

// gRPC 1.51 opens 4 descriptors, and starts 7 threads and a pool of one for each CPU. Each count here has a margin.
constexpr int kDescriptors = 8;
constexpr long kThreadsBesidePool = 10;
constexpr long kSmallestPool = 2;
constexpr long kLargestPool = 32;

void check_descriptors() {
  std::vector<Fd> taken;
  for (int i = 0; i < kDescriptors; ++i) {
    if (!taken.emplace_back(eventfd(0, EFD_CLOEXEC))) throw Error::from_errno(errno, "cannot open gRPC's descriptors");
  }
}

// They have the default stack size, as gRPC's do. Unlike std::thread they never call malloc, for which glibc would map
// an arena.
void check_threads() {
  struct Trial {
    std::mutex* gate = nullptr;
    pthread_t handle{};
    pid_t id = 0;
  };
  const auto wait_at_gate = [](void* argument) -> void* {
    Trial& trial = *static_cast<Trial*>(argument);
    const std::lock_guard lock(*trial.gate);
    trial.id = base::os_thread_id();
    return nullptr;
  };
  std::mutex gate;
  const long count = kThreadsBesidePool + std::clamp(sysconf(_SC_NPROCESSORS_CONF), kSmallestPool, kLargestPool);
  std::vector<Trial> trials(count, Trial{&gate});
  int error = 0;
  std::unique_lock closed(gate);
  for (size_t i = 0; i < trials.size(); ++i) {
    error = pthread_create(&trials[i].handle, nullptr, wait_at_gate, &trials[i]);
    if (error != 0) trials.resize(i);
  }
  closed.unlock();
  for (const Trial& trial : trials) {
    pthread_join(trial.handle, nullptr);
    // It counts against the limits until the kernel has let go of it, which a debugger may put off.
    const base::Nanos deadline = base::now() + 10 * base::kMillisecond;
    while (tgkill(getpid(), trial.id, 0) == 0 && base::now() < deadline) base::yield_cpu();
  }
  if (error != 0) throw Error::from_errno(error, "cannot start gRPC's threads", base::kThreadLimits);
}

}  // namespace

void start_thread(const char* name, void (*body)(void*), void* argument) {
  constexpr size_t kStackSize = size_t{2} << 20;
  if (const int error = base::start_runtime_thread(name, body, argument, kStackSize)) {
    throw Error::from_errno(error, "cannot start a thread", base::kThreadLimits);
  }
}

void check_room_for_grpc() {
  check_descriptors();
  check_threads();
}

}  // namespace tern::agent
