// A cache that speaks the Redis protocol: a goroutine for each connection, and all data managed.
#include <tern/tern.h>

#include "cache/commands.h"
#include "common/service.h"

namespace {

void serve_client(cache::Store& store, const tern::net::Conn& conn, const service::Shutdown& shutdown,
                  std::chrono::milliseconds timeout) try {
  {
    cache::Client client(conn, shutdown, timeout);
    try {
      while (cache::execute(store, client, client.read_request())) {
      }
    } catch (const cache::ProtocolError& error) {
      client.error(std::string("ERR Protocol error: ") + error.what());
    }
    client.flush();
  }
  service::linger(conn, shutdown);
} catch (const cache::Disconnected&) {
  // Nobody is left to tell.
}

}  // namespace

int main(int argc, char** argv) {
  std::string address = "127.0.0.1:6379";
  std::chrono::milliseconds timeout = cache::kDefaultTimeout;
  const service::Flag timeout_flag{"timeout", "MS", &timeout,
                                   "How long a client may stall in a reply or a large request"};
  if (const auto status = service::parse_flags(argc, argv, {service::listen_flag(address), timeout_flag}))
    return *status;

  return tern::run([&] {
    const tern::Ptr<cache::Store> store = tern::make<cache::Store>();

    const tern::Context running = tern::Context().with_cancel();
    const tern::CancelGuard stop(running);
    tern::go({.name = "expiry"}, [=] { store->sweep_until(running); });

    return service::serve(
        address, [&](const auto& conn, const auto& shutdown) { serve_client(*store, conn, shutdown, timeout); });
  });
}
