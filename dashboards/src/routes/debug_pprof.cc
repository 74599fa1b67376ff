#include "routes/debug_pprof.h"

#include "http/access.h"
#include "tern/base/fields.h"
#include "tern/client/uri.h"
#include "tern/proto/profile_kind.h"
#include "tern/support/text.h"

namespace tern::dashboards {
namespace {

constexpr const char* kText = "text/plain; charset=utf-8";

// A target's name has no character that means something in HTML.
std::string index(const std::string& target, const std::string& token) {
  struct Link {
    const char* name;
    const char* query;
    const char* meaning;
  };
  constexpr Link kLinks[] = {
      {"heap", "debug=1", "Memory in use, by where it was allocated. gc=1 collects first."},
      {"allocs", "debug=1", "All allocations since the start."},
      {"goroutine", "debug=1", "Goroutines, grouped by stack."},
      {"goroutine", "debug=2", "Each goroutine with its state."},
      {"block", "seconds=10", "Time spent waiting for channels and locks."},
      {"mutex", "seconds=10", "Time that others waited for a lock, by who held it."},
      {"profile", "seconds=30", "CPU time."},
      {"trace", "seconds=1", "An execution trace, for go tool trace."},
  };
  const std::string rest =
      (token.empty() ? "" : "&amp;token=" + client::uri_encode(token)) + "&amp;target=" + client::uri_encode(target);
  std::string page = R"(<!doctype html><html lang="en"><meta name="color-scheme" content="light dark">)"
                     "<title>/debug/pprof/</title><h1>/debug/pprof/ of " +
                     target + "</h1><table>\n";
  for (const auto& [name, query, meaning] : kLinks) {
    page += support::format("<tr><td><a href=\"%s?%s%s\">%s?%s</a><td>%s\n", name, query, rest.c_str(), name, query,
                            meaning);
  }
  return page + "</table><p>Without debug=, each is a file: give its URL to <code>go tool pprof</code>.</html>\n";
}

// As in Go, a CPU profile or a trace makes do with bad seconds, and the others refuse them.
std::optional<std::chrono::nanoseconds> length_of(v1::ProfileKind kind, const std::string& seconds) {
  const std::chrono::nanoseconds usual = proto::default_length(kind);
  const bool is_number =
      seconds.find_first_not_of(kind == v1::PROFILE_KIND_TRACE ? "0123456789." : "0123456789") == std::string::npos;
  if (const auto given = is_number ? support::parse_duration(seconds) : std::nullopt)
    return std::chrono::nanoseconds(*given);
  return seconds.empty() || usual.count() != 0 ? std::optional(usual) : std::nullopt;
}

void serve(const Request& request, const std::shared_ptr<Member>& member, Errands& errands) {
  const std::string path = request.path();
  const std::string name = path.substr(path.rfind('/') + 1);
  if (name.empty())
    return request.reply("text/html; charset=utf-8", index(member->path_name(), request.parameter("token")));
  if (name == "symbol") return request.reply(kText, "num_symbols: 0\n");  // The profiles hold their own.
  if (name == "cmdline") {
    // Arguments may hold secrets, so the agent tells only the program's name.
    return errands.run(request, [member](const std::stop_token& stop) -> Errands::Reply {
      return {kText, support::printable(member->client()->stats(stop).process().name())};
    });
  }
  const auto kind = proto::profile_named(name == "profile" ? "cpu" : name);
  if (!kind) return request.fail(Status::not_found, "Unknown profile");
  const auto length = length_of(*kind, request.parameter("seconds"));
  if (!length) return request.fail(Status::bad_request, R"(invalid value for "seconds" - must be a positive integer)");
  if (!request.wants_body()) return request.reply(kText, "");

  const auto number = [&](const char* parameter) {
    return std::max(base::to_integer<int>(request.parameter(parameter)).value_or(0), 0);
  };
  v1::ProfileRequest order;
  order.set_kind(*kind);
  order.set_duration_ns(length->count());
  if (proto::default_length(*kind).count() == 0) order.set_debug(number("debug"));
  order.set_collect_first(*kind == v1::PROFILE_KIND_HEAP && number("gc") > 0);
  if (order.collect_first() && request.role() < Role::controller) return request.fail(Status::forbidden, kOnlyReads);
  errands.run(request, [member, order, name](const std::stop_token& stop) -> Errands::Reply {
    std::string file = std::move(*member->client()->profile(order, stop).mutable_data());
    if (order.debug() != 0) return {kText, std::move(file)};
    return {"application/octet-stream", std::move(file), name};
  });
}

}  // namespace

void add_pprof_routes(HttpServer& server, const Fleet& fleet, Errands& errands) {
  fleet.route(server, "/debug/pprof/*",
              [&errands](const Request& request, const auto& member) { serve(request, member, errands); });
  server.route("/debug/pprof", [](const Request& request) { request.redirect_into("pprof"); });
}

}  // namespace tern::dashboards
