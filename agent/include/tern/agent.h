// Lets other processes watch this one: `tern gctrace`, `tern serve`, or any gRPC client. Link tern::agent.
#pragma once

#include <memory>
#include <string>

#include "tern/profile.h"
#include "tern/sched/result.h"

namespace tern {

namespace agent {
class Thread;
}

// Serves while it lives. Destroying it ends the open streams within a second, and removes its socket.
// gRPC's own idle threads stay until the process ends.
class Agent {
 public:
  // Serves nothing.
  Agent() = default;

  // "unix:PATH", or "HOST:PORT" with the port that was bound. Empty if the agent is off.
  std::string address() const;

 private:
  friend Result<Agent> start_agent();

  struct Stop {
    void operator()(agent::Thread* thread) const;
  };
  std::unique_ptr<agent::Thread, Stop> thread_;
};

// Starts an agent where TERN_AGENT says: on, unix:PATH, HOST:PORT or off. On, the default, is a socket that only this
// user can open, and that `tern` finds from the pid. TCP needs TERN_TOKEN or TERN_TOKEN_FILE, and beyond loopback also
// TERN_TLS_CERT and TERN_TLS_KEY; with TERN_TLS_CA, clients need a certificate too.
//
// A failure never stops the host. Its cause and mend go to stderr, and are the error's message().
// Any goroutine or thread may call this.
[[nodiscard]] Result<Agent> start_agent();

}  // namespace tern
