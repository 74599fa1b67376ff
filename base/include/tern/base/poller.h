// Waiting for descriptors and for a point in time at once: epoll and a timerfd.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tern/base/internal/os.h"

namespace tern::base {

class Poller {
 public:
  struct Event {
    void* key;
    bool readable;
    bool writable;
    bool irregular;  // A hang-up, an error or urgent data. A short read then no longer means that nothing is left.
  };
  static constexpr size_t kMaxEvents = 128;  // Go's number.

  // Fatal on failure.
  void open();

  // Reports each change of the descriptor's readiness under `key`, which is not null. Returns 0 or an errno value.
  int add(int fd, void* key) const;
  void remove(int fd) const;

  // From `deadline` until the next call, wait() does not block. It reaches a thread that is already waiting.
  void set_deadline(Nanos deadline) const;

  // May return with no events.
  std::span<Event> wait(std::span<Event, kMaxEvents> events, bool block) const;

 private:
  int epoll_ = -1;
  int timer_ = -1;
};

// A descriptor that is readable from ring() until silence(). A signal handler may ring it.
class Doorbell {
 public:
  // Returns 0 or an errno value. It is never closed.
  int open();
  int fd() const { return fd_; }

  void ring() const;
  void silence() const;

 private:
  int fd_ = -1;
};

}  // namespace tern::base
