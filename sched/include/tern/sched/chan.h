// Channels, as in Go.
#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <type_traits>
#include <utility>

#include "tern/fwd.h"
#include "tern/gc/make.h"
#include "tern/gc/ptr.h"
#include "tern/sched/internal/channel.h"

namespace tern {

// What Go panics for: a send on a closed channel, or closing one that is nil, closed, a timer's or a context's.
class ChannelError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

namespace sched {
[[noreturn]] void throw_negative_capacity();
}

// A handle: copies refer to the same channel, which is collected once no handle is left. Every method may be called
// from any goroutine or thread. A default-constructed handle is nil, and sending or receiving on it blocks for ever.
// If T has a noexcept move constructor, neither that nor destroying what it leaves behind may wait.
template <typename T>
class Chan {
  static_assert(std::is_object_v<T> && std::is_move_constructible_v<T> && !std::is_const_v<T>,
                "a channel carries non-const values that can be moved: to share an object use Chan<Ptr<T>>, and for a "
                "bare signal Chan<Unit>");
  using Carried = sched::Carried<T>;

 public:
  using value_type = T;

  Chan() = default;
  Chan(std::nullptr_t) {}

  // With a capacity of zero, a send waits for a receive.
  template <std::integral Size>
  explicit Chan(Size capacity) {
    if (std::cmp_less(capacity, 0)) sched::throw_negative_capacity();
    const sched::ElementType& type = sched::Element<Carried>::kType;
    if (capacity == Size{0}) {
      channel_ = make<sched::Channel>(type);
      return;
    }
    using State =
        std::conditional_t<std::is_trivially_destructible_v<Carried>, sched::Channel, sched::OwningChannel<Carried>>;
    channel_ = make<State>(type);
    channel_->buffer = reinterpret_pointer_cast<std::byte>(gc::allocate_array<Carried>(capacity));
    channel_->capacity = capacity;
  }

  // Throws ChannelError if the channel is closed, or closes during the wait.
  void send(T value) const {
    if constexpr (sched::kBoxed<T>) {
      Carried box(std::in_place, std::move(value));
      sched::send(channel_.get(), &box);
    } else {
      sched::send(channel_.get(), std::addressof(value));
    }
  }

  // Empty once the channel is closed and drained.
  std::optional<T> recv() const {
    sched::Landing<T> landing;
    if (!sched::receive(channel_.get(), landing.address())) return std::nullopt;
    return landing.take();
  }

  // Wakes all receivers. Values in the buffer can still be received.
  void close() const { sched::close(channel_.get()); }

  // The values in the buffer, and how many it holds.
  size_t size() const { return channel_ ? channel_->count.load(std::memory_order_relaxed) : 0; }
  size_t capacity() const { return channel_ ? channel_->capacity : 0; }

  explicit operator bool() const { return static_cast<bool>(channel_); }
  bool operator==(const Chan&) const = default;

  // `for (T value : chan)` receives until the channel is closed.
  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(const Chan& chan) : chan_(&chan), value_(chan.recv()) {}

    T&& operator*() const { return std::move(*value_); }
    Iterator& operator++() {
      value_.reset();
      if (std::optional<T> next = chan_->recv()) value_.emplace(std::move(*next));
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !value_; }

   private:
    const Chan* chan_;
    mutable std::optional<T> value_;
  };

  Iterator begin() const { return Iterator(*this); }
  std::default_sentinel_t end() const { return {}; }

  // Not for users.
  explicit Chan(const Ptr<sched::Channel>& channel) : channel_(channel) {}
  const Ptr<sched::Channel>& channel() const { return channel_; }

 private:
  Ptr<sched::Channel> channel_;
};

// Go's `chan<- T`: a handle that can only send and close. A Chan converts to it, and nothing converts back.
template <typename T>
class SendChan {
 public:
  using value_type = T;

  SendChan() = default;
  SendChan(std::nullptr_t) {}
  SendChan(Chan<T> chan) : chan_(std::move(chan)) {}

  void send(T value) const { chan_.send(std::move(value)); }
  void close() const { chan_.close(); }
  size_t size() const { return chan_.size(); }
  size_t capacity() const { return chan_.capacity(); }

  explicit operator bool() const { return static_cast<bool>(chan_); }
  bool operator==(const SendChan&) const = default;

  __attribute__((unavailable("a SendChan can only send: to receive, take a RecvChan or a Chan"))) std::optional<T>
  recv() const;

  // Not for users.
  const Ptr<sched::Channel>& channel() const { return chan_.channel(); }

 private:
  Chan<T> chan_;
};

// Go's `<-chan T`: a handle that can only receive. A Chan converts to it, and nothing converts back.
template <typename T>
class RecvChan {
 public:
  using value_type = T;

  RecvChan() = default;
  RecvChan(std::nullptr_t) {}
  RecvChan(Chan<T> chan) : chan_(std::move(chan)) {}

  std::optional<T> recv() const { return chan_.recv(); }
  typename Chan<T>::Iterator begin() const { return chan_.begin(); }
  std::default_sentinel_t end() const { return {}; }
  size_t size() const { return chan_.size(); }
  size_t capacity() const { return chan_.capacity(); }

  explicit operator bool() const { return static_cast<bool>(chan_); }
  bool operator==(const RecvChan&) const = default;

  __attribute__((unavailable("a RecvChan can only receive: to send, take a SendChan or a Chan"))) void send(T) const;
  __attribute__((unavailable("a RecvChan can only receive: the sender closes a channel"))) void close() const;

  // Not for users.
  const Ptr<sched::Channel>& channel() const { return chan_.channel(); }

 private:
  Chan<T> chan_;
};

// The value of a channel that only signals.
struct Unit {};

}  // namespace tern
