// What the example servers share: the command line, the accept loop and a graceful stop.
#pragma once

#include <tern/tern.h>

#include <functional>
#include <string>

#include "common/flags.h"

namespace service {

// SIGTERM or SIGINT cancels `draining`: finish what is under way, and wait for nothing new. Five seconds later,
// `aborted` follows.
struct Shutdown {
  tern::Context draining;
  tern::Context aborted;
};

// The connection is closed when the handler returns, unless it was moved away.
using Handler = std::function<void(tern::net::Conn&, const Shutdown&)>;

inline Flag listen_flag(std::string& address) { return {"listen", "HOST:PORT", &address, "Where to listen"}; }

// Listens on `address`, and runs `handler` on a goroutine for each connection. Once a signal has come and the handlers
// have returned, it returns the exit status.
int serve(const std::string& address, const Handler& handler);
// The same, for a program whose only flag is --listen.
int serve(int argc, char** argv, std::string address, const Handler& handler);

// Closing a socket with unread input resets it, and the peer may lose the last reply. This lets that reply arrive.
void linger(const tern::net::Conn& conn, const Shutdown& shutdown);

}  // namespace service
