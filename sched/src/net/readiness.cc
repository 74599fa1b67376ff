// Waiting until descriptors are ready, for callers who do their own reading and writing.
#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <deque>
#include <vector>

#include "net/socket.h"
#include "tern/sched/net.h"

namespace tern::net {
namespace {

using sched::Descriptor;
using sched::OwnedDescriptor;

constexpr short kWriteEvents = POLLOUT | POLLWRNORM | POLLWRBAND;

// How many are ready now.
Result<size_t> poll_now(std::span<pollfd> requests) {
  for (;;) {
    const int ready = sched::without_blocking([&] { return poll(requests.data(), requests.size(), 0); });
    if (ready >= 0) return static_cast<size_t>(ready);
    if (errno != EINTR) return sched::last_error();
  }
}

Result<bool> is_ready(int fd, Io io) {
  pollfd request{.fd = fd, .events = static_cast<short>(io == Io::read ? POLLIN : POLLOUT), .revents = 0};
  const Result<size_t> ready = poll_now({&request, 1});
  if (!ready) return ready.error();
  if (fd < 0 || (request.revents & POLLNVAL) != 0) return std::error_code(EBADF, std::system_category());
  return *ready != 0;
}

Result<void> wait_for(Descriptor* descriptor, Io io, const Context& context) {
  const Descriptor::Use use(descriptor);
  if (!use) return Error::closed;
  sched::offer_yield();
  for (;;) {
    if (const std::error_code error = descriptor->obstacle(io, context)) return error;
    const uint32_t seen = descriptor->edges(io);
    if (io == Io::write || !descriptor->is_drained(seen)) {
      if (const Result<bool> ready = is_ready(descriptor->fd(), io); ready.value_or(true)) return ready.error();
    }
    descriptor->wait(io, seen, context);
  }
}

// A duplicate is an entry of its own in the epoll set, so any number of calls may wait for one descriptor.
Result<OwnedDescriptor> duplicate(int fd) { return sched::adopt(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

// The descriptors that one call of wait_any sleeps on.
class WatchSet {
 public:
  explicit WatchSet(std::span<pollfd> requests) : requests_(requests) {}

  std::error_code add_terns_own() {
    for (pollfd& request : requests_) {
      if (request.fd < 0) continue;
      Descriptor* const descriptor = Descriptor::find(request.fd);
      if (descriptor == nullptr) {
        foreign_.push_back(&request);
      } else if (uses_.emplace_back(descriptor)) {
        add(*descriptor, request);
      } else {
        request.revents = POLLERR;
        return Error::closed;
      }
    }
    return {};
  }

  // Apart, because it takes system calls that are wasted if something is ready already.
  bool lacks_foreign() const { return !foreign_.empty(); }
  std::error_code add_foreign() {
    for (pollfd* request : std::exchange(foreign_, {})) {
      Result<OwnedDescriptor> copy = duplicate(request->fd);
      // epoll refuses a file whose readiness never changes.
      if (!copy && copy.error() == std::errc::operation_not_permitted) continue;
      if (!copy) return copy.error();
      add(*copies_.emplace_back(std::move(*copy)), *request);
    }
    return {};
  }

  // Notes the edges so far. Returns why the call should not go on, and marks the request that is to blame.
  std::error_code look() {
    for (Descriptor::Watch& watch : watches_) {
      watch.seen = watch.descriptor->edges(watch.io);
      if (const std::error_code error = watch.descriptor->obstacle(watch.io, {})) {
        for (pollfd& request : requests_) request.revents = request.fd == watch.descriptor->fd() ? POLLERR : 0;
        return error;
      }
    }
    return {};
  }

  void sleep(const Context& context) {
    std::ranges::sort(watches_, {}, &Descriptor::Watch::descriptor);
    Descriptor::sleep(watches_, base::kForever, context);
  }

 private:
  // Either side hears of an error or a hang-up, which poll reports unasked.
  void add(Descriptor& descriptor, const pollfd& request) {
    const bool writes = (request.events & kWriteEvents) != 0;
    if (writes) watches_.emplace_back(descriptor, Io::write);
    if (!writes || (request.events & ~kWriteEvents) != 0) watches_.emplace_back(descriptor, Io::read);
  }

  std::span<pollfd> requests_;
  std::vector<pollfd*> foreign_;
  std::vector<OwnedDescriptor> copies_;
  std::deque<Descriptor::Use> uses_;
  std::vector<Descriptor::Watch> watches_;
};

}  // namespace

Result<void> Socket::wait(Io io, const Context& context) const { return wait_for(descriptor_, io, context); }

Result<void> wait_fd(int fd, Io io, const Context& context) {
  if (Descriptor* const own = Descriptor::find(fd)) return wait_for(own, io, context);
  sched::offer_yield();
  if (const std::error_code error = context.err()) return error;
  if (const Result<bool> ready = is_ready(fd, io); ready.value_or(true)) return ready.error();
  const Result<OwnedDescriptor> copy = duplicate(fd);
  if (!copy) return copy.error();
  return wait_for(copy->get(), io, context);
}

Result<size_t> wait_any(std::span<pollfd> requests, const Context& context) {
  sched::offer_yield();
  for (pollfd& request : requests) request.revents = 0;
  WatchSet watched(requests);
  if (const std::error_code error = watched.add_terns_own()) return error;
  for (;;) {
    if (const std::error_code error = context.err()) return error;
    if (const std::error_code error = watched.look()) return error;
    if (const Result<size_t> ready = poll_now(requests); ready.value_or(1) != 0) return ready;
    if (!watched.lacks_foreign()) {
      watched.sleep(context);
    } else if (const std::error_code error = watched.add_foreign()) {
      return error;
    }
  }
}

}  // namespace tern::net
