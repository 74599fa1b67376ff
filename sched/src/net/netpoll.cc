#include "net/netpoll.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "sync/sleeper.h"

namespace tern::sched {
namespace {

constexpr base::Nanos kNobodyWaits = 0;

constinit base::Poller poller;

// The poller publishes kForever here and then reads the heaps; whoever adds a timer publishes it and then reads this.
constinit std::atomic<base::Nanos> poller_deadline{kNobodyWaits};
constinit base::Lock deadline_lock;
constinit base::Nanos armed_deadline TERN_GUARDED_BY(deadline_lock) = base::kForever;
constinit bool interrupt_pending TERN_GUARDED_BY(deadline_lock) = false;

// Relaxed: a race only has two threads poll at once.
alignas(base::kCacheLine) constinit std::atomic<base::Nanos> last_poll{0};
alignas(base::kCacheLine) constinit std::atomic<int> io_waiters{0};

constinit RecordTable<Descriptor, 1024, 16384> descriptors;
constinit base::Lock descriptors_lock;
constinit Depot<Descriptor> free_descriptors;

void arm(base::Nanos deadline) TERN_REQUIRES(deadline_lock) {
  if (std::exchange(armed_deadline, deadline) != deadline) poller.set_deadline(deadline);
  poller_deadline = deadline;
}

void remove_socket_file(int fd) {
  sockaddr_un address{};
  socklen_t length = sizeof address - 1;
  if (getsockname(fd, reinterpret_cast<sockaddr*>(&address), &length) == 0) unlink(address.sun_path);
}

}  // namespace

void open_poller() { poller.open(); }

std::span<base::Poller::Event> wait_for_events(PollEvents& buffer) {
  {
    const base::LockGuard guard(deadline_lock);
    poller_deadline = base::kForever;
    arm(std::exchange(interrupt_pending, false) ? 1 : earliest_timer());
  }
  const std::span events = poller.wait(buffer, true);
  const base::LockGuard guard(deadline_lock);
  poller_deadline = kNobodyWaits;
  return events;
}

void interrupt_poller() {
  const base::LockGuard guard(deadline_lock);
  if (poller_deadline == kNobodyWaits) {
    interrupt_pending = true;
  } else {
    arm(1);
  }
}

void poll_no_later_than(Processor* processor, base::Nanos when) {
  if (when < poller_deadline) {
    const base::LockGuard guard(deadline_lock);
    if (when < poller_deadline) arm(when);
  } else if (processor == nullptr && !scheduler.has_poller) {
    SchedulerLock().dispatch();
  }
}

void deliver_events(Processor* processor, std::span<const base::Poller::Event> events) {
  for (const base::Poller::Event& event : events) static_cast<Descriptor*>(event.key)->on_event(processor, event);
}

bool claim_poll(base::Nanos now, base::Nanos interval) {
  if (interval != 0 && now - last_poll.load(std::memory_order_relaxed) < interval) return false;
  last_poll.store(now, std::memory_order_relaxed);
  return true;
}

base::Nanos last_claimed_poll() { return last_poll.load(std::memory_order_relaxed); }

void poll_network(Processor* processor) {
  if (!has_io_waiters() || scheduler.has_poller.load(std::memory_order_relaxed)) return;
  PollEvents buffer;
  deliver_events(processor, poller.wait(buffer, false));
}

bool has_io_waiters() { return io_waiters != 0; }

bool needs_poller() { return !scheduler.has_poller && (has_io_waiters() || earliest_timer() != base::kForever); }

Result<Descriptor*> Descriptor::open(int fd) {
  Descriptor* descriptor = nullptr;
  {
    const Caller caller;
    ensure_started();
    descriptor = free_descriptors.take();
    if (descriptor == nullptr) {
      const base::LockGuard guard(descriptors_lock);
      TERN_CHECK(!descriptors.full());
      descriptor = &descriptors.add();
      descriptor->writer_.capacity = 1;
    }
  }
  descriptor->fd_ = fd;
  descriptor->is_tcp = false;
  descriptor->owns_path = false;
  descriptor->irregular_ = false;
  descriptor->drained_at_ = 0;
  for (Side& side : descriptor->sides_) side.deadline = base::kForever;
  descriptor->uses_ = 0;
  if (const int error = poller.add(fd, descriptor)) {
    descriptor->destroy();
    return std::error_code(error, std::system_category());
  }
  return descriptor;
}

void Descriptor::close() {
  if (base::is_forked_child()) {
    // The epoll set and the socket's file are the parent's too.
    if ((uses_.fetch_or(kClosed) & kClosed) == 0) ::close(fd_);
    return;
  }
  // A call that this wakes may go on to destroy the descriptor, and must wait until this is done.
  const std::lock_guard guard(closing_);
  const uint32_t uses = uses_.fetch_or(kClosed);
  if ((uses & kClosed) != 0) return;
  if (uses != 0) {
    for (Side& side : sides_) wake(side);
    unused_.acquire(WaitReason::semaphore, this);
  }
  base::race_acquire(&uses_);
  poller.remove(fd_);
  if (owns_path) remove_socket_file(fd_);
  ::close(fd_);
}

void Descriptor::destroy() {
  close();
  if (base::is_forked_child()) return;
  const Caller caller;
  free_descriptors.put(this);
}

Descriptor::Use::Use(Descriptor* descriptor) : descriptor_(descriptor) {
  if (descriptor == nullptr) return;
  uint32_t uses = descriptor->uses_.load(std::memory_order_relaxed);
  while ((uses & kClosed) == 0) {
    if (descriptor->uses_.compare_exchange_weak(uses, uses + kOneUse)) return;
  }
  descriptor_ = nullptr;
}

Descriptor::Use::~Use() {
  if (descriptor_ == nullptr) return;
  base::race_release(&descriptor_->uses_);
  if (descriptor_->uses_.fetch_sub(kOneUse) == (kOneUse | kClosed)) descriptor_->unused_.release();
}

Descriptor::WriteTurn::WriteTurn(Descriptor& descriptor, const Context& context) : writer_(&descriptor.writer_) {
  Operation operations[] = {{.channel = writer_, .sends = true}, {.channel = context.done_channel()}};
  if (select_operation(operations, true) != 0) writer_ = nullptr;
}

Descriptor::WriteTurn::~WriteTurn() {
  if (writer_ != nullptr) receive(writer_, nullptr);
}

std::error_code Descriptor::obstacle(net::Io io, const Context& context) const {
  if ((uses_.load(std::memory_order_relaxed) & kClosed) != 0) return Error::closed;
  if (const std::error_code error = context.err()) return error;
  const base::Nanos deadline = side(io).deadline.load(std::memory_order_relaxed);
  if (deadline != base::kForever && base::now() >= deadline) return Error::deadline_exceeded;
  return {};
}

void Descriptor::wait(net::Io io, uint32_t seen, const Context& context) {
  sleep(side(io), &seen, base::kForever, context);
}

void Descriptor::pause(base::Nanos time, const Context& context) { sleep(side(net::Io::read), nullptr, time, context); }

void Descriptor::sleep(Side& side, const uint32_t* seen, base::Nanos limit, const Context& context) {
  Channel* const done = context.done_channel();
  Caller caller(MayBlock::yes);
  std::unique_lock guard(lock_);
  std::unique_lock done_guard = done != nullptr ? std::unique_lock(done->lock) : std::unique_lock<SpinLock>();
  if ((seen != nullptr && side.edges != *seen) || (uses_ & kClosed) != 0 || (done != nullptr && done->closed)) return;

  Sleeper sleeper(caller, WaitReason::io, this, std::min(limit, side.deadline.load()),
                  done != nullptr ? Sleeper::Wakers::many : Sleeper::Wakers::one);
  Waiter on_socket{.sleeper = &sleeper};
  Waiter on_cancel{.sleeper = &sleeper};
  side.waiters.push_back(on_socket);
  if (done != nullptr) {
    done->receivers.push_back(on_cancel);
    done_guard.unlock();
  }
  guard.unlock();
  ++io_waiters;
  if (caller.processor() == nullptr && !scheduler.has_poller) SchedulerLock().dispatch();
  sleeper.sleep(caller);
  --io_waiters;

  if (done != nullptr) {
    done_guard.lock();
    done->receivers.remove(on_cancel);
    done_guard.unlock();
  }
  guard.lock();
  side.waiters.remove(on_socket);
}

void Descriptor::wake(Side& side) {
  const Caller caller;
  WakeList woken;
  {
    const std::lock_guard guard(lock_);
    woken.claim_all(side.waiters);
  }
  woken.wake(caller.processor());
}

void Descriptor::set_deadline(net::Io io, base::Nanos deadline) {
  // A waiter whose deadline has moved back finds out when the old one passes.
  if (deadline < side(io).deadline.exchange(deadline)) wake(side(io));
}

void Descriptor::on_event(Processor* processor, const base::Poller::Event& event) {
  WakeList woken;
  {
    const std::lock_guard guard(lock_);
    if (event.irregular) irregular_.store(true, std::memory_order_relaxed);
    for (const net::Io io : {net::Io::read, net::Io::write}) {
      if (io == net::Io::read ? !event.readable : !event.writable) continue;
      bump(side(io).edges);
      woken.claim_all(side(io).waiters);
    }
  }
  woken.wake(processor, Turn::last);
}

}  // namespace tern::sched
