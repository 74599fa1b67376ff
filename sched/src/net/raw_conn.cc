#include "tern/sched/internal/raw_conn.h"

#include <sys/socket.h>

#include <optional>

#include "core/caller.h"
#include "net/socket.h"

namespace tern::sched {
namespace {

using net::Io;

// A call that never sleeps is not interrupted either.
template <typename Call>
RawConn::Transfer transfer(Call call) {
  const ssize_t size = without_blocking(call);
  if (size >= 0) return {.size = static_cast<size_t>(size)};
  if (errno == EAGAIN) return {.would_block = true};
  return {.error = last_error()};
}

}  // namespace

std::error_code RawConn::drive(const net::Conn& conn, Io io, const Context& context, Progress (*attempt)(void*),
                               void* argument) {
  Descriptor* const socket = conn.descriptor();
  const Descriptor::Use use(socket);
  if (!use) return Error::closed;
  std::optional<Descriptor::WriteTurn> turn;
  if (io == Io::write && !turn.emplace(*socket, context)) return context.err();
  for (;;) {
    offer_yield();
    if (const std::error_code error = socket->obstacle(io, context)) return error;
    const uint32_t inputs = socket->edges(Io::read);
    const uint32_t outputs = socket->edges(Io::write);
    const Progress progress = attempt(argument);
    if (progress == Progress::done) return {};
    if (progress == Progress::again) continue;
    const Io needed = progress == Progress::needs_input ? Io::read : Io::write;
    if (needed != io) {
      if (const std::error_code error = socket->obstacle(needed, context)) return error;
    }
    // The second only brings in the deadline for `io`, and hears when that changes.
    Descriptor::Watch watches[] = {{*socket, needed, needed == Io::read ? inputs : outputs}, {*socket, io}};
    Descriptor::sleep(std::span(watches, needed == io ? 1 : 2), base::kForever, context);
  }
}

RawConn::Transfer RawConn::receive(const net::Conn& conn, std::span<char> buffer) {
  Descriptor* const socket = conn.descriptor();
  const Descriptor::Use use(socket);
  if (!use) return {.error = Error::closed};
  const uint32_t seen = socket->edges(Io::read);
  if (socket->is_drained(seen)) return {.would_block = true};
  return transfer([&] { return socket->read_now(buffer, seen); });
}

RawConn::Transfer RawConn::send(const net::Conn& conn, std::string_view bytes) {
  Descriptor* const socket = conn.descriptor();
  const Descriptor::Use use(socket);
  if (!use) return {.error = Error::closed};
  return transfer([&] { return ::send(socket->fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL); });
}

void RawConn::announce_input(const net::Conn& conn) {
  Descriptor* const socket = conn.descriptor();
  const Descriptor::Use use(socket);
  if (!use) return;
  const Caller caller;
  socket->on_event(caller.processor(), {.key = socket, .readable = true, .writable = false, .irregular = false});
}

}  // namespace tern::sched
