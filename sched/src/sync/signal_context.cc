// notify_context. The handler counts the signal and rings a doorbell. A runtime goroutine, which exists only while
// some context listens, waits for that and cancels the contexts.
#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <csignal>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/goroutine_record.h"
#include "tern/base/keep_errno.h"
#include "tern/base/poller.h"
#include "tern/sched/context.h"
#include "tern/sched/net.h"
#include "tern/sched/sync.h"

namespace tern {
namespace {

struct Subscription {
  Context context;
  std::bitset<NSIG> signals;
  uint64_t since;  // The latest arrival that came before it.
};

struct Subscriptions {
  std::vector<Subscription> list;
  std::array<int, NSIG> listeners{};
  std::array<struct sigaction, NSIG> host_actions{};
  bool has_goroutine = false;
};

constinit Mutex mutex;
constinit Subscriptions* subscriptions = nullptr;  // Never destroyed.
constinit base::Doorbell doorbell;
constinit std::atomic<uint64_t> arrivals{0};
constinit std::array<std::atomic<uint64_t>, NSIG> last_arrival{};

void on_signal(int signal) {
  const base::KeepErrno keep;
  if (base::is_forked_child()) {
    // Nobody listens here, and the doorbell is the parent's.
    sigaction(signal, &subscriptions->host_actions[signal], nullptr);
    raise(signal);
  } else {
    last_arrival[signal] = ++arrivals;
    doorbell.ring();
  }
}

void count_listener(const Subscription& subscription, int change) {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (int signal = 1; signal < NSIG; ++signal) {
    if (!subscription.signals[signal]) continue;
    const int listeners = subscriptions->listeners[signal] += change;
    if (change > 0 && listeners == 1) sigaction(signal, &action, &subscriptions->host_actions[signal]);
    if (listeners == 0) sigaction(signal, &subscriptions->host_actions[signal], nullptr);
  }
}

bool has_arrived(const Subscription& subscription) {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (subscription.signals[signal] && last_arrival[signal] > subscription.since) return true;
  }
  return false;
}

// Returns whether any subscription is left.
bool settle_subscriptions() {
  const std::lock_guard guard(mutex);
  std::vector<Context> ended;
  std::erase_if(subscriptions->list, [&](const Subscription& subscription) {
    if (!subscription.context.err() && !has_arrived(subscription)) return false;
    count_listener(subscription, -1);
    ended.push_back(subscription.context);
    return true;
  });
  for (const Context& context : ended) context.cancel();
  return subscriptions->has_goroutine = !subscriptions->list.empty();
}

void watch_signals() {
  constexpr std::chrono::milliseconds kRetryDelay(50);
  do {
    // Waiting takes a descriptor. Without one, look again shortly: a signal must still end the service.
    if (!net::wait_fd(doorbell.fd(), net::Io::read)) sleep(kRetryDelay);
    doorbell.silence();
  } while (settle_subscriptions());
}

void check_signal(int signal) {
  constexpr int kRefused[] = {SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  if (signal < 1 || signal >= NSIG || sigaction(signal, nullptr, nullptr) != 0 ||
      std::ranges::find(kRefused, signal) != std::end(kRefused)) {
    throw std::invalid_argument("tern::notify_context: cannot listen for signal " + std::to_string(signal));
  }
}

}  // namespace

Context notify_context(const Context& parent, std::initializer_list<int> signals) {
  std::bitset<NSIG> wanted;
  for (const int signal : signals) {
    check_signal(signal);
    wanted.set(signal);
  }
  const std::lock_guard guard(mutex);
  if (subscriptions == nullptr) {
    if (const int error = doorbell.open())
      throw std::system_error(error, std::system_category(), "tern::notify_context");
    subscriptions = new Subscriptions;
  }
  Context context = parent.with_cancel();
  count_listener(subscriptions->list.emplace_back(Subscription{context, wanted, arrivals}), 1);
  if (!std::exchange(subscriptions->has_goroutine, true)) sched::spawn_runtime_goroutine("signals", watch_signals);
  context.on_cancel([] { doorbell.ring(); });
  return context;
}

}  // namespace tern
