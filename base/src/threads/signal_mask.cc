#include "tern/base/signal_mask.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>

namespace tern::base {
namespace {

// A fault that is blocked kills the process unreported, and without SIGPROF no CPU profiler would see these threads.
constexpr int kLeftOpen[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPROF};

sigset_t host_mask;
std::atomic<bool> has_host_mask{false};

sigset_t with_faults_open(sigset_t mask) {
  for (const int signal : kLeftOpen) sigdelset(&mask, signal);
  return mask;
}

// Nothing sends SIGSTKFLT, so a host that blocks that has filled the set.
bool is_runtime_mask(const sigset_t& mask) {
  const auto blocks = [&](int signal) { return sigismember(&mask, signal) == 1; };
  return blocks(SIGSTKFLT) && std::ranges::none_of(kLeftOpen, blocks);
}

}  // namespace

sigset_t runtime_signal_mask() {
  sigset_t mask;
  sigfillset(&mask);
  return with_faults_open(mask);
}

bool note_host_signal_mask() {
  sigset_t mask{};
  pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  if (is_runtime_mask(mask)) return false;
  host_mask = with_faults_open(mask);
  return has_host_mask = true;
}

bool adopt_host_signal_mask() { return has_host_mask && pthread_sigmask(SIG_SETMASK, &host_mask, nullptr) == 0; }

}  // namespace tern::base
