#include "resources.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <memory>
#include <mutex>
#include <vector>

#include "tern/base/internal/arch.h"
#include "tern/base/internal/os.h"
#include "tern/support/error.h"
#include "tern/support/file.h"

namespace tern::agent {
namespace {

using support::Error;

// gRPC 1.51 opens 4 descriptors, and starts 7 threads and a pool of one for each CPU. Each count here has a margin.
constexpr int kDescriptors = 8;
constexpr long kThreadsBesidePool = 10;
constexpr long kSmallestPool = 2;
constexpr long kLargestPool = 32;
// What glibc's malloc maps for each new thread, as long as it can.
constexpr size_t kGlibcArenaBytes = size_t{64} << 20;
// The second is below the size at which a free would change how glibc's malloc treats the host.
constexpr size_t kConnectionAddressBytes = size_t{4} << 20;
constexpr size_t kConnectionMallocBytes = size_t{96} << 10;

auto hold_address_space(size_t size, const char* action) {
  const auto release = [size](std::byte* start) { base::unreserve(start, size); };
  std::unique_ptr<std::byte, decltype(release)> held(base::reserve(size, base::kOsPageSize), release);
  if (!held) throw Error::from_errno(ENOMEM, action);
  return held;
}

void check_descriptors() {
  std::vector<support::Fd> taken;
  for (int i = 0; i < kDescriptors; ++i) {
    if (!taken.emplace_back(eventfd(0, EFD_CLOEXEC))) throw Error::from_errno(errno, "cannot open gRPC's descriptors");
  }
}

// They have the default stack size, as gRPC's do. Unlike std::thread they never call malloc, for which glibc would map
// an arena.
void check_threads(long count, const char* action) {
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
    while (syscall(SYS_tgkill, getpid(), trial.id, 0) == 0 && base::now() < deadline) base::yield_cpu();
  }
  if (error != 0) throw Error::from_errno(error, action, base::kThreadLimits);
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
  constexpr const char* kAction = "cannot start gRPC's threads";
  const long threads = kThreadsBesidePool + std::clamp(sysconf(_SC_NPROCESSORS_CONF), kSmallestPool, kLargestPool);
  // The arenas of the first threads could take the room for the stacks of the last.
  const auto arenas =
      hold_address_space(base::malloc_is_glibcs() ? threads * kGlibcArenaBytes : base::kOsPageSize, kAction);
  check_threads(threads, kAction);
}

void check_room_for_connection() {
  hold_address_space(kConnectionAddressBytes, "cannot take a connection");
  base::escape(std::make_unique_for_overwrite<std::byte[]>(kConnectionMallocBytes).get());
}

void check_room_for_first_cycle() { check_threads(2, "cannot start the collector's thread"); }

}  // namespace tern::agent
