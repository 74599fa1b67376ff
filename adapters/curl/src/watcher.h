// Tells each multi handle which of its sockets are ready.
//
// curl opens and closes its sockets itself, so they stay out of the runtime's poller. They are all in one epoll set,
// and one goroutine waits for that. It never calls curl, so no callback can hold it up.
//
// A socket fires once, and is armed again when curl has had its turn. So one that has fired needs no system call to be
// forgotten, and a stale entry cannot fire for ever. A table says whose each number is. If curl closes a socket before
// it says so, another multi handle may have the number by then, and the late word changes nothing.
#pragma once

#include <cstdint>
#include <system_error>
#include <vector>

#include "tern/sched/chan.h"

namespace tern::curl {

// One multi handle's sockets. The methods may be called from anywhere.
class Sockets {
 public:
  struct Ready {
    int fd;
    uint32_t events;  // epoll's.
  };

  // Sockets fire only while one of these exists. Without any, nothing of the adapter's hides a deadlock.
  class Waiting {
   public:
    Waiting();
    ~Waiting();
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
  };

  Sockets() = default;
  ~Sockets();
  Sockets(const Sockets&) = delete;
  Sockets& operator=(const Sockets&) = delete;

  std::error_code watch(int fd, uint32_t events);
  void forget(int fd);
  // Shuts every socket down, for a multi handle that will never close them.
  void hang_up();

  // Holds a value when there may be something to take.
  const Chan<Unit>& bell() const { return bell_; }
  // Replaces `ready` with the sockets that have fired. Hand them to rearm() afterwards.
  void take(std::vector<Ready>& ready);
  std::error_code rearm(const std::vector<Ready>& taken);
  // For after curl's timers. When 7.88 gives up on an address, it closes the socket without a word, and that of a later
  // address may get the same number.
  std::error_code rearm_connecting();

 private:
  friend class Watcher;

  Chan<Unit> bell_{1};
  // Under the watcher's lock.
  std::vector<int> watched_;
  std::vector<Ready> ready_;
};

}  // namespace tern::curl
