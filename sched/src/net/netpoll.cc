#include "net/netpoll.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "sync/sleeper.h"
#include "tern/base/gvisor.h"
#include "tern/base/small_pages.h"
#include "tern/base/sparse_table.h"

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

// Each open Descriptor, under its number. The shift spreads the numbers that an int can hold over the table's range.
constexpr int kNumberShift = base::kAddressBits - 31;
constinit base::SparseTable<std::atomic<Descriptor*>, kNumberShift> by_number;
[[gnu::init_priority(101)]] const base::SmallPages small_pages(by_number);
const void* key_of(int fd) { return reinterpret_cast<const void*>(static_cast<uintptr_t>(fd) << kNumberShift); }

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
  std::atomic<Descriptor*>* entry = nullptr;
  {
    const Caller caller;
    ensure_started();
    entry = &by_number.touch(key_of(fd));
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
  // gVisor may not report EPOLLRDHUP, and the end of the stream would then be missed behind a short read.
  descriptor->irregular_ = base::is_gvisor();
  descriptor->drained_at_ = 0;
  for (Side& side : descriptor->sides_) side.deadline = base::kForever;
  descriptor->uses_ = 0;
  entry->store(descriptor, std::memory_order_release);
  if (const int error = poller.add(fd, descriptor)) {
    descriptor->destroy();
    return std::error_code(error, std::system_category());
  }
  return descriptor;
}

Descriptor* Descriptor::find(int fd) {
  const std::atomic<Descriptor*>* const entry = fd >= 0 ? by_number.find(key_of(fd)) : nullptr;
  return entry != nullptr ? entry->load(std::memory_order_acquire) : nullptr;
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
  by_number.find(key_of(fd_))->store(nullptr, std::memory_order_release);  // Before the number can be another file's.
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

ssize_t Descriptor::read_now(std::span<char> buffer, uint32_t seen) {
  const ssize_t size = recv(fd_, buffer.data(), buffer.size(), 0);
  if (size > 0 && static_cast<size_t>(size) < buffer.size() && is_tcp) {
    drained_at_.store(kDrained | seen, std::memory_order_relaxed);
  }
  return size;
}

void Descriptor::wait(net::Io io, uint32_t seen, const Context& context) {
  Watch watch(*this, io, seen);
  sleep({&watch, 1}, base::kForever, context);
}

void Descriptor::pause(base::Nanos time, const Context& context) {
  Watch watch(*this, net::Io::read);
  sleep({&watch, 1}, time, context);
}

void Descriptor::sleep(std::span<Watch> watches, base::Nanos limit, const Context& context) {
  Channel* const done = context.done_channel();
  const auto for_each_lock = [&](void (SpinLock::*action)()) {
    const Descriptor* previous = nullptr;
    for (const Watch& watch : watches) {
      if (std::exchange(previous, watch.descriptor) != watch.descriptor) (watch.descriptor->lock_.*action)();
    }
    if (done != nullptr) (done->lock.*action)();
  };
  Caller caller(MayBlock::yes);
  for_each_lock(&SpinLock::lock);
  bool has_news = done != nullptr && done->closed;
  for (const Watch& watch : watches) {
    const Side& side = watch.descriptor->side(watch.io);
    has_news |= (watch.seen && side.edges != *watch.seen) || (watch.descriptor->uses_ & kClosed) != 0;
    limit = std::min(limit, side.deadline.load());
  }
  if (has_news) return for_each_lock(&SpinLock::unlock);

  Sleeper sleeper(caller, WaitReason::io, watches.empty() ? nullptr : watches.front().descriptor, limit,
                  done != nullptr || watches.size() > 1 ? Sleeper::Wakers::many : Sleeper::Wakers::one);
  for (Watch& watch : watches) {
    watch.waiter.sleeper = &sleeper;
    watch.descriptor->side(watch.io).waiters.push_back(watch.waiter);
  }
  Waiter on_cancel{.sleeper = &sleeper};
  if (done != nullptr) done->receivers.push_back(on_cancel);
  for_each_lock(&SpinLock::unlock);
  ++io_waiters;
  if (caller.processor() == nullptr && !scheduler.has_poller) SchedulerLock().dispatch();
  sleeper.sleep(caller);
  --io_waiters;

  if (done != nullptr) {
    const std::lock_guard guard(done->lock);
    done->receivers.remove(on_cancel);
  }
  for (Watch& watch : watches) {
    const std::lock_guard guard(watch.descriptor->lock_);
    watch.descriptor->side(watch.io).waiters.remove(watch.waiter);
  }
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
