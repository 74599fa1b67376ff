// Stream sockets that block only the goroutine. Every call works from a plain thread too, and none raises SIGPIPE.
//
// An address is "HOST:PORT", "[IPV6]:PORT", ":PORT" (every interface, or this machine), "unix:PATH" or "unix:@NAME".
// A call that is given a context returns its err() as soon as it is cancelled.
#pragma once

#include <poll.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tern/sched/context.h"
#include "tern/sched/internal/sync_stream.h"
#include "tern/sched/result.h"
#include "tern/sched/time.h"

namespace tern::sched {

struct Address;
class Descriptor;
class RawConn;

// Contiguous chars, unsigned chars or std::bytes.
template <typename R>
concept Bytes = std::ranges::contiguous_range<R> && sizeof(std::ranges::range_value_t<R>) == 1;

// Parameters that take any Bytes. A C string counts up to its null.
struct MutableBytes : std::span<char> {
  template <Bytes Buffer>
  MutableBytes(Buffer&& buffer)  // NOLINT(bugprone-forwarding-reference-overload)
      : span(reinterpret_cast<char*>(std::as_writable_bytes(std::span(buffer)).data()), std::ranges::size(buffer)) {}
  MutableBytes(char* data, size_t size) : span(data, size) {}
};
struct ConstBytes : std::string_view {
  template <std::convertible_to<std::string_view> Text>
  ConstBytes(const Text& text) : std::string_view(text) {}
  template <Bytes Data>
    requires(!std::convertible_to<const Data&, std::string_view>)
  ConstBytes(const Data& data)
      : std::string_view(reinterpret_cast<const char*>(std::ranges::data(data)), std::ranges::size(data)) {}
  ConstBytes(const char* data, size_t size) : std::string_view(data, size) {}
};

}  // namespace tern::sched

namespace tern::net {

enum class Io : uint8_t { read, write };

// What all sockets share. Move-only; the destructor closes it. Methods may be called from several goroutines at
// once, but the object must outlive the calls. On one that is empty or closed they return Error::closed.
class Socket {
 public:
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, nullptr)) {}
  Socket& operator=(Socket&& other) noexcept;

  // Wakes every call that is waiting. Closing twice does no harm.
  void close() const;

  // For setsockopt and the like; -1 once closed. The descriptor is non-blocking and stays Tern's.
  int fd() const;

  // Waits until a call of that kind would not, without making it. An error or a hang-up counts as ready.
  Result<void> wait(Io io, const Context& context = {}) const;

  // From `deadline` on, calls return Error::deadline_exceeded, including those that are waiting. Cheaper than a
  // context. std::nullopt removes it.
  void set_deadline(std::optional<Time> deadline) const;
  void set_read_deadline(std::optional<Time> deadline) const;
  void set_write_deadline(std::optional<Time> deadline) const;

  // Empty once closed.
  std::string local_address() const;

 protected:
  friend class sched::RawConn;

  Socket() = default;
  explicit Socket(sched::Descriptor* descriptor) : descriptor_(descriptor) {}
  ~Socket();

  sched::Descriptor* descriptor() const { return descriptor_; }

 private:
  sched::Descriptor* descriptor_ = nullptr;
};

// A connection. TCP ones have TCP_NODELAY and keep-alive on, as in Go. With tern/beast.h it is a stream for Beast.
class Conn : public Socket, public sched::SyncStream<Conn> {
 public:
  Conn() = default;
  explicit Conn(sched::Descriptor* descriptor) : Socket(descriptor) {}  // Not for users.

  // Waits for at least one byte and returns how many it read. Zero is the end of the stream (or an empty buffer).
  Result<size_t> read(std::span<char> buffer, const Context& context = {}) const;
  template <sched::Bytes Buffer>
  Result<size_t> read(Buffer&& buffer, const Context& context = {}) const {
    return read(std::span<char>(sched::MutableBytes(buffer)), context);
  }

  // Writes everything, and returns its size. After an error some of it may have been sent. Concurrent writes do not
  // mix.
  Result<size_t> write(std::string_view text, const Context& context = {}) const;
  template <sched::Bytes Data>
    requires(!std::convertible_to<const Data&, std::string_view>)
  Result<size_t> write(const Data& data, const Context& context = {}) const {
    return write(std::string_view(sched::ConstBytes(data)), context);
  }

  // Sends the end of the stream. Reading goes on.
  Result<void> close_write() const;

  // Empty once closed.
  std::string remote_address() const;
};

// Closing a unix listener removes its file.
class Listener : public Socket {
 public:
  Listener() = default;
  explicit Listener(sched::Descriptor* descriptor) : Socket(descriptor) {}  // Not for users.

  // If the process runs out of descriptors, this says so on stderr and waits until it has one.
  Result<Conn> accept(const Context& context = {}) const;

  // With the port that the kernel chose, if it was given as 0.
  std::string address() const;
};

// Port 0 lets the kernel choose one. ":PORT" and "[::]:PORT" take both IPv4 and IPv6, and "0.0.0.0:PORT" only IPv4.
Result<Listener> listen(std::string_view address);

// Tries each address of the host in turn. A socket that the kernel connects to itself counts as refused.
Result<Conn> dial(std::string_view address, const Context& context = {});

// The IP addresses of `host`, as the system's resolver gives them.
Result<std::vector<std::string>> lookup_host(std::string_view host, const Context& context = {});

// Waits until any descriptor is ready, has an error or is hung up. For a Socket's fd() this is Socket::wait.
Result<void> wait_fd(int fd, Io io, const Context& context = {});

// As poll(2): waits until one of `requests` is ready, sets each `revents`, and returns how many are not zero. If one is
// a Socket's fd(), that socket's deadline or close() ends the wait with its error, and its `revents` is POLLERR.
Result<size_t> wait_any(std::span<pollfd> requests, const Context& context = {});

}  // namespace tern::net
