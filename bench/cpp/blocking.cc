// Calls that block their thread, as a database client's do. Under a policy without goroutines, these run on threads.
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <stdexcept>

#include "policy.h"
#include "workload.h"

namespace bench {
namespace {

// Each caller makes its share of the calls. Starting the threads is part of the time.
template <typename Call>
uint64_t call_in_parallel(Arguments args, Call call) {
  const Timed timed;
  std::atomic<uint64_t> answered = 0;
  parallel(args[0], [&](int64_t) {
    for (int64_t i = 0; i < args[2]; ++i) answered += call(static_cast<useconds_t>(args[1])) == 0 ? 1 : 0;
  });
  return answered;
}

uint64_t bare_calls(Arguments args) { return call_in_parallel(args, usleep); }

uint64_t declared_calls(Arguments args) {
  return call_in_parallel(args, [](useconds_t time) { return blocking([=] { return usleep(time); }); });
}

// A goroutine that calls the scheduler between two calls needs a processor each time.
uint64_t yielding_calls(Arguments args) {
  return call_in_parallel(args, [](useconds_t time) {
    offer_turn();
    return usleep(time);
  });
}

// A call that could block and does not, while other workers want to run.
uint64_t quick_calls(Arguments args) {
  const int file = open("/dev/null", O_WRONLY | O_CLOEXEC);
  if (file < 0) throw std::runtime_error("cannot open /dev/null");
  const Timed timed;
  std::atomic<uint64_t> written = 0;
  parallel(args[0], [&](int64_t) {
    uint64_t own = 0;
    for (int64_t i = 0; i < args[1]; ++i) own += write(file, "x", 1);
    written += own;
  });
  close(file);
  return written;
}

uint64_t free_locks(Arguments args) {
  const Timed timed;
  std::atomic<uint64_t> sum = 0;
  parallel(args[0], [&](int64_t) {
    std::mutex mutex;
    uint64_t own = 0;
    for (int64_t i = 0; i < args[1]; ++i) {
      const std::lock_guard lock(mutex);
      own += i;
    }
    sum += own;
  });
  return sum;
}

const Register kWorkloads{
    {"bare-calls", "CALLERS MICROSECONDS CALLS_EACH", bare_calls},
    {"declared-calls", "CALLERS MICROSECONDS CALLS_EACH", declared_calls},
    {"yielding-calls", "CALLERS MICROSECONDS CALLS_EACH", yielding_calls},
    {"quick-calls", "CALLERS CALLS_EACH", quick_calls},
    {"free-std-mutex", "WORKERS LOCKS_EACH", free_locks},
};

}  // namespace
}  // namespace bench
