// Makes net::Conn and tls::Stream synchronous streams of Boost.Beast, for HTTP and WebSocket. A call that Beast
// documents as blocking then parks the goroutine, and obeys the stream's deadlines.
//
// A deadline gives beast::error::timeout, and a cancelled context asio::error::operation_aborted. For any other error
// see from_beast. A WebSocket's close waits for the peer, within the read deadline. The first WebSocket has Asio open
// three descriptors for the life of the process.
//
// This is the only header that needs Boost. Include it before the first use of a stream with Beast.
#pragma once

#include <algorithm>
#include <boost/asio/buffer.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/core/error.hpp>
#include <boost/beast/core/role.hpp>
#include <boost/throw_exception.hpp>
#include <concepts>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <system_error>

#include "tern/sched/net.h"
#include "tern/sched/sync.h"

namespace tern::sched {

// One of the standard library's categories as one of Boost's, which before 1.77 cannot hold the other kind.
class CategoryForBoost final : public boost::system::error_category {
 public:
  explicit CategoryForBoost(const std::error_category& original) : original_(original) {}

  static const CategoryForBoost& of(const std::error_category& original) {
    static constinit Mutex lock;
    // Never destroyed: goroutines may still be running during exit.
    static auto& known = *new std::map<const std::error_category*, CategoryForBoost>;
    const std::lock_guard guard(lock);
    return known.try_emplace(&original, original).first->second;
  }

  const std::error_category& original() const { return original_; }
  const char* name() const noexcept override { return original_.name(); }
  std::string message(int value) const override { return original_.message(value); }

 private:
  const std::error_category& original_;
};

inline boost::beast::error_code to_boost(std::error_code error) {
  if (!error) return {};
  if (error == Error::deadline_exceeded) return boost::beast::error::timeout;
  if (error == Error::canceled) return boost::asio::error::operation_aborted;
  if (error.category() == std::system_category()) return {error.value(), boost::system::system_category()};
  return {error.value(), CategoryForBoost::of(error.category())};
}

template <typename Stream>
struct IncludeTernBeastH {
  template <typename Buffers>
  static size_t read_some(const Stream& stream, const Buffers& buffers, boost::beast::error_code& error) {
    error = {};
    const auto buffer = first_of<boost::asio::mutable_buffer>(buffers);
    if (buffer.size() == 0) return 0;
    const Result<size_t> size = stream.read(std::span(static_cast<char*>(buffer.data()), buffer.size()));
    error = size && *size == 0 ? boost::asio::error::eof : to_boost(size.error());
    return size.value_or(0);
  }

  // Beast passes each field of a header apart. Joined, they take one system call and one TLS record.
  template <typename Buffers>
  static size_t write_some(const Stream& stream, const Buffers& buffers, boost::beast::error_code& error) {
    constexpr size_t kMostToJoin = size_t{16} << 10;  // The largest TLS record.
    const size_t wanted = std::min(boost::asio::buffer_size(buffers), kMostToJoin);
    auto piece = first_of<boost::asio::const_buffer>(buffers);
    std::unique_ptr<char[]> joined;
    if (piece.size() < wanted) {
      joined = std::make_unique_for_overwrite<char[]>(wanted);
      piece = {joined.get(), boost::asio::buffer_copy(boost::asio::buffer(joined.get(), wanted), buffers)};
    }
    const Result<size_t> size = stream.write(std::string_view(static_cast<const char*>(piece.data()), piece.size()));
    error = to_boost(size.error());
    return size.value_or(0);
  }

  template <typename Buffers>
  static size_t read_some(const Stream& stream, const Buffers& buffers) {
    boost::beast::error_code error;
    return or_throw(read_some(stream, buffers, error), error);
  }
  template <typename Buffers>
  static size_t write_some(const Stream& stream, const Buffers& buffers) {
    boost::beast::error_code error;
    return or_throw(write_some(stream, buffers, error), error);
  }

  static boost::asio::io_context::executor_type executor();

 private:
  template <typename Buffer, typename Buffers>
  static Buffer first_of(const Buffers& buffers) {
    for (const Buffer buffer : boost::beast::buffers_range_ref(buffers)) {
      if (buffer.size() != 0) return buffer;
    }
    return {};
  }

  static size_t or_throw(size_t size, const boost::beast::error_code& error) {
    if (error) boost::throw_exception(boost::beast::system_error(error));
    return size;
  }
};

// A WebSocket wants one for a timer that only asynchronous calls start. Nothing runs it, so it takes no thread.
inline boost::asio::io_context& idle_io_context() {
  static auto& context = *new boost::asio::io_context;
  return context;
}

template <typename Stream>
boost::asio::io_context::executor_type IncludeTernBeastH<Stream>::executor() {
  return idle_io_context().get_executor();
}

// Ends a WebSocket's connection. The server's side ends first, as RFC 6455 asks, and each reads to the end, since
// closing with unread input would reset the connection. The close frames have said all, so only giving up counts as an
// error.
template <typename Stream>
  requires std::derived_from<Stream, SyncStream<Stream>>
void teardown(boost::beast::role_type role, Stream& stream, boost::beast::error_code& error) {
  std::error_code failure = role == boost::beast::role_type::server ? stream.close_write().error() : std::error_code();
  for (char ignored[512]; !failure;) {
    const Result<size_t> size = stream.read(std::span<char>(ignored));
    failure = size.error();
    if (size.value_or(0) == 0) break;
  }
  stream.close();
  error = to_boost(failure == Error::deadline_exceeded || failure == Error::canceled ? failure : std::error_code());
}

template <typename Stream>
  requires std::derived_from<Stream, SyncStream<Stream>>
void beast_close_socket(Stream& stream) {
  stream.close();
}

}  // namespace tern::sched

namespace tern::net {

// The error that a stream gave to Beast, as it was. Beast's own errors are only converted.
inline std::error_code from_beast(const boost::beast::error_code& error) {
  if (!error) return {};
  if (error == boost::beast::error::timeout) return Error::deadline_exceeded;
  if (error == boost::asio::error::operation_aborted) return Error::canceled;
  if (error.category() == boost::system::system_category()) return {error.value(), std::system_category()};
  const auto* const wrapped = dynamic_cast<const sched::CategoryForBoost*>(&error.category());
  return wrapped != nullptr ? std::error_code(error.value(), wrapped->original()) : std::error_code(error);
}

// A stream for Beast whose calls also end when `context` is cancelled. It refers to `stream`, which must outlive it.
//
// Beast lets only one call at a time into a WebSocket. To write to one while another goroutine reads, give a `turn`,
// and hold that during every call on the WebSocket. It is unlocked while a call waits for input.
template <typename Stream>
class StreamRef : public sched::SyncStream<StreamRef<Stream>> {
 public:
  StreamRef(const Stream& stream, Context context) : stream_(&stream), context_(std::move(context)) {}
  StreamRef(const Stream& stream, Context context, Mutex& turn)
      : stream_(&stream), context_(std::move(context)), turn_(&turn) {}
  template <typename... Rest>
  explicit StreamRef(const Stream&& stream, Rest&&...) = delete;

  Result<size_t> read(std::span<char> buffer) const {
    if (turn_ != nullptr) turn_->unlock();
    const Result<size_t> size = stream_->read(buffer, context_);
    if (turn_ != nullptr) turn_->lock();
    return size;
  }
  Result<size_t> write(std::string_view bytes) const { return stream_->write(bytes, context_); }
  Result<void> close_write() const {
    if constexpr (requires { stream_->close_write(context_); }) {
      return stream_->close_write(context_);
    } else {
      return stream_->close_write();
    }
  }
  void close() const { stream_->close(); }

 private:
  const Stream* stream_;
  Context context_;
  Mutex* turn_ = nullptr;
};

}  // namespace tern::net
