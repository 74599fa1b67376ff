#include "common/service.h"

#include <array>
#include <csignal>
#include <cstdio>
#include <exception>

#ifdef WITH_AGENT
#include <tern/agent.h>
#endif

namespace service {
namespace {

using namespace std::chrono_literals;

int accept_until_signalled(const tern::net::Listener& listener, const Handler& handler) {
  const Shutdown shutdown{.draining = tern::notify_context({}, {SIGTERM, SIGINT}),
                          .aborted = tern::Context().with_cancel()};
  std::printf("listening on %s\n", listener.address().c_str());
  std::fflush(stdout);

  tern::WaitGroup connections;
  tern::Result<tern::net::Conn> accepted = listener.accept(shutdown.draining);
  for (; accepted; accepted = listener.accept(shutdown.draining)) {
    connections.go({.name = "connection"}, [&, conn = std::move(*accepted)]() mutable {
      try {
        handler(conn, shutdown);
      } catch (const std::exception& error) {  // One that escaped would end the process.
        std::fprintf(stderr, "dropped a connection: %s\n", error.what());
      }
    });
  }
  const bool signalled = accepted.error() == tern::Error::canceled;
  if (!signalled) std::fprintf(stderr, "cannot accept: %s\n", accepted.error().message().c_str());

  listener.close();
  shutdown.draining.cancel();
  const tern::Timer grace(5s, [aborted = shutdown.aborted] { aborted.cancel(); });
  connections.wait();
  grace.stop();
  return signalled ? 0 : 1;
}

}  // namespace

int serve(int argc, char** argv, std::string address, const Handler& handler) {
  if (const auto status = parse_flags(argc, argv, {listen_flag(address)})) return *status;
  return serve(address, handler);
}

int serve(const std::string& address, const Handler& handler) {
  const tern::Result<tern::net::Listener> listener = tern::net::listen(address);
  if (!listener) {
    std::fprintf(stderr, "cannot listen on %s: %s\n", address.c_str(), listener.error().message().c_str());
    return 1;
  }
#ifdef WITH_AGENT
  const auto agent = tern::start_agent();  // If it fails it says why, and the service runs on.
#endif
  return accept_until_signalled(*listener, handler);
}

void linger(const tern::net::Conn& conn, const Shutdown& shutdown) {
  if (!conn.close_write()) return;
  conn.set_read_deadline(tern::Clock::now() + 2s);
  std::array<char, 4096> discarded;
  while (conn.read(discarded, shutdown.aborted).value_or(0) > 0) {
  }
}

}  // namespace service
