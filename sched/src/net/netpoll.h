// Sockets and timers, as the scheduler waits for them.
//
// One idle worker, the poller, waits in epoll until the earliest timer. Without one, busy processors look in now and
// then. Descriptors are edge-triggered: each edge adds to a counter under the descriptor's lock, and a call that got
// EAGAIN sleeps only if the counter is what it was before the call.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <system_error>

#include "tern/base/poller.h"
#include "tern/sched/context.h"
#include "tern/sched/net.h"
#include "tern/sched/sync.h"

namespace tern::sched {

struct Processor;

void open_poller();

using PollEvents = std::array<base::Poller::Event, base::Poller::kMaxEvents>;
// For the poller: blocks until a descriptor is ready or a timer is due.
std::span<base::Poller::Event> wait_for_events(PollEvents& buffer);
// `processor` is the caller's, or null, here and below.
void deliver_events(Processor* processor, std::span<const base::Poller::Event> events);
void interrupt_poller();

// Whether the last look was `interval` ago or more. If so, the caller is to take the next.
bool claim_poll(base::Nanos now, base::Nanos interval);
base::Nanos last_claimed_poll();
// Wakes the goroutines whose sockets are ready, without waiting.
void poll_network(Processor* processor);

// A timer has become the earliest of its heap.
void poll_no_later_than(Processor* processor, base::Nanos when);

bool has_io_waiters();
// Whether there is something to wait for, and no poller.
bool needs_poller();

// A non-blocking file descriptor that the poller knows. The record is reused but never unmapped, so a late event
// causes a spurious wake-up at worst.
class alignas(base::kCacheLine) Descriptor {
 public:
  // Takes over `fd`, and closes it on failure.
  static Result<Descriptor*> open(int fd);
  // The one whose file descriptor is `fd`, or null if that is not Tern's.
  static Descriptor* find(int fd);
  // Wakes the calls that use it, waits for them to leave, and closes the file descriptor.
  void close();
  // Closes it, and frees the record.
  void destroy();

  // Keeps the file descriptor open, so that its number cannot come to mean another file.
  class Use {
   public:
    explicit Use(Descriptor* descriptor);
    ~Use();
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

    // False if it is null or closed.
    explicit operator bool() const { return descriptor_ != nullptr; }

   private:
    Descriptor* descriptor_;
  };

  // Keeps other writes out. False if `context` was cancelled first; a deadline or close() ends the writes ahead too.
  class WriteTurn {
   public:
    WriteTurn(Descriptor& descriptor, const Context& context);
    ~WriteTurn();
    WriteTurn(const WriteTurn&) = delete;
    WriteTurn& operator=(const WriteTurn&) = delete;

    explicit operator bool() const { return writer_ != nullptr; }

   private:
    Channel* writer_;
  };

  // The methods from here on need a Use.
  int fd() const { return fd_; }

  // Why a call should not go on: closed, cancelled or past its deadline.
  std::error_code obstacle(net::Io io, const Context& context) const;

  uint32_t edges(net::Io io) const { return side(io).edges.load(std::memory_order_acquire); }
  // Returns once edges(io) is no longer `seen`, or there may be an obstacle.
  void wait(net::Io io, uint32_t seen, const Context& context);
  // Likewise, but waits for `time` instead of an edge.
  void pause(base::Nanos time, const Context& context);

  // One side of a descriptor, among those that a call sleeps on.
  struct Watch {
    Watch(Descriptor& watched, net::Io side, std::optional<uint32_t> edges = {})
        : descriptor(&watched), io(side), seen(edges) {}

    Descriptor* descriptor;
    net::Io io;
    std::optional<uint32_t> seen;  // Without it, edges before the sleep do not count.
    Waiter waiter;
  };
  // Like wait() for whichever comes first, or until `limit`. They are sorted by descriptor, the order of locking.
  static void sleep(std::span<Watch> watches, base::Nanos limit, const Context& context);

  void set_deadline(net::Io io, base::Nanos deadline);

  // recv(2). A TCP read that comes short has emptied the socket, so the next can wait for an edge without trying first.
  ssize_t read_now(std::span<char> buffer, uint32_t seen);
  bool is_drained(uint32_t seen) const {
    return drained_at_.load(std::memory_order_relaxed) == (kDrained | seen) &&
           !irregular_.load(std::memory_order_relaxed);
  }

  void on_event(Processor* processor, const base::Poller::Event& event);

  bool is_tcp = false;
  bool owns_path = false;  // A unix listener, whose file goes when it closes.
  Descriptor* next = nullptr;
  Descriptor* next_chain = nullptr;

 private:
  static constexpr uint32_t kClosed = 1, kOneUse = 2;
  static constexpr uint64_t kDrained = uint64_t{1} << 32;

  static constexpr ElementType kToken{0, [](void*, void*) {}, [](void*, void*) {}};

  struct Side {
    std::atomic<uint32_t> edges{0};
    std::atomic<base::Nanos> deadline{base::kForever};
    WaitQueue waiters;
  };

  Side& side(net::Io io) { return sides_[static_cast<size_t>(io)]; }
  const Side& side(net::Io io) const { return sides_[static_cast<size_t>(io)]; }
  void wake(Side& side);

  SpinLock lock_;
  std::atomic<bool> irregular_{false};
  int fd_ = -1;
  std::atomic<uint32_t> uses_{kClosed};
  std::atomic<uint64_t> drained_at_{0};
  std::array<Side, 2> sides_;
  Channel writer_{kToken};  // Holds one token during a write.
  Mutex closing_;
  Semaphore unused_;
};

}  // namespace tern::sched
