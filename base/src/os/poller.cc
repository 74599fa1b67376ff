// The poller makes raw system calls: ThreadSanitizer's wrappers would order all goroutines that use the network.
#include "tern/base/poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "os/clock.h"
#include "tern/base/fatal.h"

namespace tern::base {
namespace {

int control(int epoll, int operation, int fd, uint32_t events, void* key) {
  epoll_event event{.events = events, .data = {.ptr = key}};
  return syscall(SYS_epoll_ctl, epoll, operation, fd, &event) == 0 ? 0 : errno;
}

[[noreturn]] void fail(const char* call) {
  const char* hint = "";
  if (errno == EMFILE || errno == ENFILE) hint = " (see ulimit -n and fs.file-max)";
  if (errno == ENOSPC) hint = " (see fs.epoll.max_user_watches)";
  if (errno == EBADF || errno == EINVAL) hint = ". Has the program closed a descriptor that was not its own?";
  fatal("%s: %s%s", call, error_text(errno), hint);
}

}  // namespace

void Poller::open() {
  epoll_ = static_cast<int>(syscall(SYS_epoll_create1, EPOLL_CLOEXEC));
  if (epoll_ < 0) fail("epoll_create1");
  timer_ = static_cast<int>(syscall(SYS_timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (timer_ < 0) fail("timerfd_create");
  // Level-triggered, so that a thread that only looks in cannot use up the expiry.
  if (control(epoll_, EPOLL_CTL_ADD, timer_, EPOLLIN, nullptr) != 0) fail("epoll_ctl");
}

int Poller::add(int fd, void* key) const {
  return control(epoll_, EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLOUT | EPOLLPRI | EPOLLRDHUP | EPOLLET, key);
}

void Poller::remove(int fd) const { control(epoll_, EPOLL_CTL_DEL, fd, 0, nullptr); }

void Poller::set_deadline(Nanos deadline) const {
  // Zero disarms the timer.
  const Nanos when = deadline == kForever ? 0 : std::max<Nanos>(deadline, 1);
  const itimerspec setting{.it_interval = {}, .it_value = to_timespec(when)};
  if (syscall(SYS_timerfd_settime, timer_, TFD_TIMER_ABSTIME, &setting, nullptr) != 0) fail("timerfd_settime");
}

std::span<Poller::Event> Poller::wait(std::span<Event, kMaxEvents> events, bool block) const {
  epoll_event ready[kMaxEvents];
  const long count = syscall(SYS_epoll_wait, epoll_, ready, kMaxEvents, block ? -1 : 0);
  if (count < 0 && errno != EINTR) fail("epoll_wait");
  size_t used = 0;
  for (const epoll_event& event : std::span(ready, std::max(count, 0L))) {
    if (event.data.ptr == nullptr) continue;
    const bool broken = (event.events & (EPOLLHUP | EPOLLERR)) != 0;
    const bool irregular = broken || (event.events & (EPOLLRDHUP | EPOLLPRI)) != 0;
    events[used++] = {.key = event.data.ptr,
                      .readable = irregular || (event.events & EPOLLIN) != 0,
                      .writable = broken || (event.events & EPOLLOUT) != 0,
                      .irregular = irregular};
  }
  return events.first(used);
}

int Doorbell::open() {
  fd_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return fd_ >= 0 ? 0 : errno;
}

void Doorbell::ring() const { eventfd_write(fd_, 1); }

void Doorbell::silence() const {
  eventfd_t rings = 0;
  eventfd_read(fd_, &rings);
}

}  // namespace tern::base
