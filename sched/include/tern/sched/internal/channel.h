// The untyped channel under Chan<T> and select. Not for users.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "tern/gc/make.h"
#include "tern/gc/ptr.h"
#include "tern/sched/internal/wait_queue.h"

namespace tern::sched {

// Values move under the channel's lock, where nothing may wait. So one travels in a box if its move may throw, or may
// really be a copy that leaves its destructor with work to do.
template <typename T>
inline constexpr bool kBoxed = !std::is_nothrow_move_constructible_v<T> ||
                               (std::is_nothrow_copy_constructible_v<T> && !std::is_trivially_destructible_v<T>);

// It owns its value as a unique_ptr would, but in managed memory, so that a cycle through a channel is collected.
template <typename T>
class Box {
 public:
  Box() = default;
  template <typename Value>
  Box(std::in_place_t /*tag*/, Value&& value) {
    std::byte* const slot = gc::KindOf<T, false>::allocate();
    Ptr<T> held(gc::AdoptNew{}, reinterpret_cast<T*>(slot));
    ::new (slot) T(std::forward<Value>(value));
    value_ = std::move(held);
  }
  Box(Box&&) noexcept = default;
  Box& operator=(Box&& other) noexcept {
    value_.swap(other.value_);
    return *this;
  }
  ~Box() {
    if (value_) value_->~T();
  }

  T& operator*() const { return *value_; }

 private:
  Ptr<T> value_;
};

template <typename T>
using Carried = std::conditional_t<kBoxed<T>, Box<T>, T>;

struct ElementType {
  size_t size;
  void (*move)(void* to, void* from);      // Constructs `to`.
  void (*relocate)(void* to, void* from);  // Also destroys `from`, and leaves no pointer in it.
};

template <typename T>
struct Element {
  static void move(void* to, void* from) { ::new (to) T(std::move(*static_cast<T*>(from))); }
  static void relocate(void* to, void* from) {
    move(to, from);
    destroy(from);
  }
  static void destroy(void* value) {
    static_cast<T*>(value)->~T();
    if constexpr (!gc::kPointerFree<T>) {
      __builtin_memset(value, 0, sizeof(T));
      base::escape(value);
    }
  }

  static constexpr ElementType kType{sizeof(T), move, relocate};
};

// A managed object.
struct Channel {
  enum class Kind : uint8_t {
    ordinary,
    signal,  // Only the runtime closes it, and nothing is sent.
    timer,   // A TimerChannel.
  };

  explicit Channel(const ElementType& type, Kind channel_kind = Kind::ordinary) : kind(channel_kind), element(&type) {}

  std::byte* slot(size_t position) const {
    const size_t index = head + position;
    return buffer.get() + ((index < capacity ? index : index - capacity) * element->size);
  }

  SpinLock lock;
  const Kind kind;
  // Written under the lock. Without it they are hints.
  std::atomic<bool> closed{false};
  std::atomic<size_t> count{0};
  size_t head = 0;
  size_t capacity = 0;
  const ElementType* element;
  Ptr<std::byte> buffer;
  WaitQueue receivers;
  WaitQueue senders;
};

// Destroys the values that nobody received.
template <typename T>
struct OwningChannel : Channel, gc::MemberState {
  using Channel::Channel;
  ~OwningChannel() {
    for (size_t position = 0; position < count; ++position) Element<T>::destroy(slot(position));
  }
};

// Where a received value lands.
template <typename T>
class Landing {
 public:
  void* address() { return bytes_; }

  // Once for each value that has landed.
  std::optional<T> take() {
    const std::unique_ptr<void, Destroy> destroy(bytes_);
    Carried<T>& carried = *std::launder(reinterpret_cast<Carried<T>*>(bytes_));
    if constexpr (kBoxed<T>) {
      return std::optional<T>(std::in_place, std::move(*carried));
    } else {
      return std::optional<T>(std::in_place, std::move(carried));
    }
  }

 private:
  struct Destroy {
    void operator()(void* value) const { Element<Carried<T>>::destroy(value); }
  };

  alignas(Carried<T>) std::byte bytes_[sizeof(Carried<T>)];
};

// `channel` may be null in all of these.
void send(Channel* channel, void* value);
// Constructs the value in `landing`, or returns false if the channel is closed and empty.
bool receive(Channel* channel, void* landing);
void close(Channel* channel);

// One send or receive of a select.
struct Operation {
  Channel* channel = nullptr;
  void* slot = nullptr;
  bool sends = false;
  bool received = false;  // Set by a receive: the channel was not closed.
  Waiter waiter{};
};

// Performs one operation and returns its index. Returns the number of operations if none is ready and `!block`.
size_t select_operation(std::span<Operation> operations, bool block);

}  // namespace tern::sched
