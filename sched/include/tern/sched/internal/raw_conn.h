// A connection taken apart into calls that never wait, and the waiting. It is for a layer such as TLS, whose library
// must not be left half-way through a call. Not for users.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <system_error>

#include "tern/sched/net.h"

namespace tern::sched {

// How an attempt ended. The last two follow a call that would have blocked.
enum class Progress : uint8_t { done, again, needs_input, needs_room };

class RawConn {
 public:
  // Calls `attempt` until it is done, and waits in between for what it needs. Returns what kept it from finishing: the
  // context, close(), or the deadline for `io`. Writes take turns.
  template <typename Attempt>
  static std::error_code drive(const net::Conn& conn, net::Io io, const Context& context, Attempt attempt) {
    return drive(conn, io, context, [](void* erased) { return (*static_cast<Attempt*>(erased))(); }, &attempt);
  }

  // The two calls ignore deadlines. If nothing is set, the stream has ended.
  struct Transfer {
    size_t size = 0;
    bool would_block = false;
    std::error_code error = {};
  };
  static Transfer receive(const net::Conn& conn, std::span<char> buffer);
  static Transfer send(const net::Conn& conn, std::string_view bytes);

  // Has the calls that need input try again, because the layer may have taken it from the socket for them.
  static void announce_input(const net::Conn& conn);

 private:
  static std::error_code drive(const net::Conn& conn, net::Io io, const Context& context, Progress (*attempt)(void*),
                               void* argument);
};

}  // namespace tern::sched
