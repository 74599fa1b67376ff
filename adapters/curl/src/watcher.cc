#include "watcher.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>

#include "batching.h"
#include "tern/base/no_preempt.h"
#include "tern/sched/errno.h"
#include "tern/sched/net.h"
#include "tern/sched/select.h"
#include "tern/sched/sync.h"

namespace tern::curl {

class Watcher {
 public:
  struct Entry {
    Sockets* owner = nullptr;
    uint32_t wanted = 0;
    bool is_armed = false;
  };

  // Never destroyed: transfers may be running at exit.
  static Watcher& get() {
    static Watcher* const watcher = new Watcher;
    return *watcher;
  }

  // Guards everything. The kernel takes a lock of the set's for each change anyway.
  Mutex mutex;

  Entry& entry(int fd) {
    if (static_cast<size_t>(fd) >= entries_.size()) entries_.resize(static_cast<size_t>(fd) + 1);
    return entries_[static_cast<size_t>(fd)];
  }

  std::error_code arm(int fd) {
    if (epoll_ < 0 && (epoll_ = epoll_create1(EPOLL_CLOEXEC)) < 0) return {errno, std::system_category()};
    epoll_event event{.events = entry(fd).wanted | EPOLLONESHOT, .data = {.fd = fd}};
    // Only the kernel knows whether this is still the socket that last had the number.
    if (control(EPOLL_CTL_MOD, fd, &event) != 0 && (errno != ENOENT || control(EPOLL_CTL_ADD, fd, &event) != 0)) {
      return {errno, std::system_category()};
    }
    entry(fd).is_armed = true;
    start_if_needed();
    return {};
  }

  void release(const Sockets& owner, int fd) {
    if (entry(fd).owner != &owner) return;
    if (entry(fd).is_armed) control(EPOLL_CTL_DEL, fd, nullptr);
    entry(fd) = {};
  }

  void add_waiter() {
    ++waiters_;
    start_if_needed();
  }

  void remove_waiter() {
    if (--waiters_ != 0 || !is_running_) return;
    running_.cancel();
    is_running_ = false;
  }

 private:
  // Raw, because ThreadSanitizer would report a number that curl has closed and another thread has opened again.
  long control(int operation, int fd, epoll_event* event) const {
    return syscall(SYS_epoll_ctl, epoll_, operation, fd, event);
  }

  void start_if_needed() {
    if (is_running_ || waiters_ == 0 || epoll_ < 0) return;
    running_ = Context().with_cancel();
    go({.name = "curl sockets", .inherits = false},
       [this, epoll = epoll_, running = running_] { run(epoll, running); });
    is_running_ = true;
  }

  void run(int epoll, const Context& running) {
    // Only while the process is out of descriptors, so that it cannot wait properly.
    constexpr std::chrono::milliseconds kPollInterval(5);
    Batching batching;
    while (!running.err()) {
      const size_t count = deliver_all(epoll);
      if (const std::optional<Duration> pause = batching.pause_after(count, waiters_.load(std::memory_order_relaxed))) {
        sleep(*pause);
      } else if (count != 0) {
        yield();
      } else if (!net::wait_fd(epoll, net::Io::read, running) && !running.err()) {
        sleep(kPollInterval);
      }
    }
  }

  static size_t look(int epoll, std::span<epoll_event> events) {
    const base::NoPreemptScope never_waits;  // Or a long look would be taken for a wait, and cost a thread's wake-up.
    return static_cast<size_t>(std::max(epoll_wait(epoll, events.data(), static_cast<int>(events.size()), 0), 0));
  }

  size_t deliver_all(int epoll) {
    std::array<epoll_event, 128> events;
    for (size_t total = 0;;) {
      const size_t count = look(epoll, events);
      if (count != 0) deliver(std::span(events).first(count));
      total += count;
      if (count < events.size()) return total;
    }
  }

  // An event may be for the socket that had the number before. curl allows for false alarms.
  void deliver(std::span<const epoll_event> events) {
    const std::lock_guard guard(mutex);
    for (const epoll_event& event : events) {
      Entry& fired = entry(event.data.fd);
      if (fired.owner == nullptr) continue;
      fired.is_armed = false;
      fired.owner->ready_.push_back({event.data.fd, event.events});
      if (fired.owner->ready_.size() == 1) select(on_send(fired.owner->bell_, Unit{}), otherwise());
    }
  }

  int epoll_ = -1;
  std::vector<Entry> entries_;
  std::atomic<size_t> waiters_{0};  // Read without the lock, as a hint.
  bool is_running_ = false;
  Context running_;
};

Sockets::Waiting::Waiting() {
  const std::lock_guard guard(Watcher::get().mutex);
  Watcher::get().add_waiter();
}

Sockets::Waiting::~Waiting() {
  const std::lock_guard guard(Watcher::get().mutex);
  Watcher::get().remove_waiter();
}

Sockets::~Sockets() {
  const std::lock_guard guard(Watcher::get().mutex);
  for (const int fd : watched_) Watcher::get().release(*this, fd);
}

std::error_code Sockets::watch(int fd, uint32_t events) {
  Watcher& watcher = Watcher::get();
  const std::lock_guard guard(watcher.mutex);
  if (watcher.entry(fd).owner != this) watched_.push_back(fd);
  watcher.entry(fd) = {.owner = this, .wanted = events};
  return watcher.arm(fd);
}

void Sockets::forget(int fd) {
  const std::lock_guard guard(Watcher::get().mutex);
  std::erase(watched_, fd);
  Watcher::get().release(*this, fd);
}

void Sockets::hang_up() {
  const std::lock_guard guard(Watcher::get().mutex);
  for (const int fd : watched_) {
    if (Watcher::get().entry(fd).owner == this) shutdown(fd, SHUT_RDWR);
  }
}

void Sockets::take(std::vector<Ready>& ready) {
  ready.clear();
  const std::lock_guard guard(Watcher::get().mutex);
  ready.swap(ready_);
}

std::error_code Sockets::rearm(const std::vector<Ready>& taken) {
  if (taken.empty()) return {};
  Watcher& watcher = Watcher::get();
  const std::lock_guard guard(watcher.mutex);
  for (const Ready& socket : taken) {
    if (watcher.entry(socket.fd).owner != this || watcher.entry(socket.fd).is_armed) continue;
    if (const std::error_code error = watcher.arm(socket.fd)) return error;
  }
  return {};
}

std::error_code Sockets::rearm_connecting() {
  Watcher& watcher = Watcher::get();
  const std::lock_guard guard(watcher.mutex);
  for (const int fd : watched_) {
    if (watcher.entry(fd).owner != this || (watcher.entry(fd).wanted & EPOLLOUT) == 0) continue;
    if (const std::error_code error = watcher.arm(fd)) return error;
  }
  return {};
}

}  // namespace tern::curl
