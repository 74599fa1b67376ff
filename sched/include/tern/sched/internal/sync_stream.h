// The members that Boost.Beast asks of a synchronous stream. They are templates whose bodies come from tern/beast.h, so
// that only a program which includes that needs Boost. Not for users.
#pragma once

#include <cstddef>

namespace tern::sched {

// Named for the compiler's message when it is missing.
template <typename Stream>
struct IncludeTernBeastH;

template <typename Stream>
class SyncStream {
 public:
  template <typename Buffers, typename... ErrorCode>
  size_t read_some(const Buffers& buffers, ErrorCode&... error) const {
    return IncludeTernBeastH<Stream>::read_some(static_cast<const Stream&>(*this), buffers, error...);
  }
  template <typename Buffers, typename... ErrorCode>
  size_t write_some(const Buffers& buffers, ErrorCode&... error) const {
    return IncludeTernBeastH<Stream>::write_some(static_cast<const Stream&>(*this), buffers, error...);
  }
  template <typename Deferred = Stream>
  auto get_executor() const {
    return IncludeTernBeastH<Deferred>::executor();
  }
};

}  // namespace tern::sched
