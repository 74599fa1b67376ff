#include "routes/api.h"

#include <algorithm>

#include "routes/flame.h"
#include "tern/analysis/ledger_rows.h"
#include "tern/analysis/postmortem.h"
#include "tern/analysis/whatif.h"
#include "tern/base/fields.h"
#include "tern/proto/json.h"
#include "tern/proto/profile_kind.h"
#include "tern/support/error.h"
#include "tern/support/machine.h"
#include "tern/support/text.h"

namespace tern::dashboards {
namespace {

using namespace std::chrono_literals;

constexpr const char* kJson = "application/json";
// The page can make no change that lasts.
constexpr std::chrono::nanoseconds kTrial = 10min;
constexpr base::Nanos kFleetLifetime = base::kSecond;
constexpr base::Nanos kLatest = base::kForever / 2;
// Unless `rows` asks for more.
constexpr int64_t kMostPaths = 6;
constexpr int64_t kMostRows = 200;

// What an answer may use. It is worked out on another thread, which must not touch the request.
struct Call {
  Member& member;
  Member& before;  // Whose snapshot `before` is.
  const std::map<std::string, std::string>& parameters;
  const std::stop_token& stop;

  const std::string& text(const char* name) const { return parameters.at(name); }

  int64_t number(const char* name, int64_t fallback) const {
    const auto value = text(name).empty() ? fallback : base::to_integer<int64_t>(text(name));
    if (!value || *value < 0) throw support::Error(std::string(name) + " must be a whole number");
    return *value;
  }

  // The latest, unless the parameter names one.
  Member::Snapshot snapshot(const char* name, const Member& owner) const {
    const std::vector<Member::Snapshot> all = owner.snapshots();
    const int64_t id = number(name, 0);
    if (id == 0 && all.empty()) throw support::Error("there is no snapshot of this run; take one");
    const auto found = id == 0 ? all.end() - 1 : std::ranges::find(all, id, &Member::Snapshot::id);
    if (found != all.end()) return *found;
    throw support::Error("that snapshot is of an earlier run, or has made way for later ones; choose another",
                         std::errc::identifier_removed);
  }
  Member::Snapshot snapshot() const { return snapshot("snapshot", member); }

  // Returns how many it left off.
  template <class Message>
  int cut(google::protobuf::RepeatedPtrField<Message>* rows) const {
    const auto kept = static_cast<int>(std::min<int64_t>(rows->size(), number("rows", kMostRows)));
    const int omitted = rows->size() - kept;
    rows->DeleteSubrange(kept, omitted);
    return omitted;
  }

  // As `tern set` and `tern whatif` take them.
  std::vector<std::pair<std::string, std::string>> settings() const {
    std::vector<std::pair<std::string, std::string>> given;
    for (const char* name : {"gogc", "memlimit"}) {
      if (!text(name).empty()) given.emplace_back(name, support::valid_utf8(text(name)));
    }
    return given;
  }
};

v1::Series history(const Call& call) {
  return call.member.history().series(std::min(call.number("from", 0), kLatest),
                                      std::min(call.number("to", kLatest), kLatest));
}

v1::LedgerTable ledger(const Call& call) {
  const v1::Health now = call.member.history().health();
  v1::LedgerTable table;
  v1::Ledger ledger = now.sample().ledger();
  table.set_unix_ns(now.sample().unix_ns());
  if (const int64_t at = call.number("at", kLatest); at < table.unix_ns()) {
    const v1::Point point = call.member.history().point_at(at);
    if (!point.has_ledger()) throw support::Error("the history has nothing of that time", std::errc::no_message);
    ledger = point.ledger();
    table.set_unix_ns(point.unix_ns());
  }
  if (table.unix_ns() >= now.status().process().start_unix_ns()) *table.mutable_process() = now.status().process();
  for (const analysis::LedgerRow& row : analysis::ledger_rows(ledger)) {
    v1::LedgerTable::Row& out = *table.add_rows();
    out.set_name(row.name);
    out.set_bytes(row.bytes);
    out.set_meaning(row.meaning);
  }
  return table;
}

v1::Health take_snapshot(const Call& call) {
  call.member.take_snapshot(call.stop);
  return call.member.health();
}

v1::HeapReport heap_report(const Call& call) {
  v1::HeapReport report = call.snapshot().analysis->heap();
  report.set_omitted_types(call.cut(report.mutable_types()));
  report.set_omitted_roots(call.cut(report.mutable_roots()));
  return report;
}

v1::WhyReport paths(const Call& call) {
  const Member::Snapshot snapshot = call.snapshot();
  v1::WhyReport report = analysis::why(*snapshot.analysis, call.text("type"), call.number("rows", kMostPaths));
  report.set_unix_ns(snapshot.unix_ns());
  return report;
}

v1::HeapDiff heap_diff(const Call& call) {
  const Member::Snapshot after = call.snapshot();
  v1::HeapDiff changes = analysis::diff(*call.snapshot("before", call.before).analysis, *after.analysis);
  changes.set_unix_ns(after.unix_ns());
  changes.set_omitted_types(call.cut(changes.mutable_types()));
  changes.set_omitted_roots(call.cut(changes.mutable_roots()));
  return changes;
}

// With their growth since the run's first snapshot.
v1::GoroutineReport goroutines(const Call& call) {
  const Member::Snapshot snapshot = call.snapshot();
  const std::vector<Member::Snapshot> all = call.member.snapshots();
  const auto first = std::ranges::find(all, snapshot.instance(), &Member::Snapshot::instance);
  v1::GoroutineReport report = first != all.end() && first->id() < snapshot.id()
                                   ? analysis::goroutine_growth(*first->analysis, *snapshot.analysis)
                                   : snapshot.analysis->goroutines();
  report.set_unix_ns(snapshot.unix_ns());
  report.set_omitted_groups(call.cut(report.mutable_groups()));
  return report;
}

v1::Postmortem postmortem(const Call& call) {
  if (call.member.is_file() && call.member.snapshots().empty()) {
    const int64_t usual = std::chrono::seconds(analysis::kLastMinutes).count();
    const std::chrono::seconds span(std::min<int64_t>(call.number("seconds", usual), INT32_MAX));
    return analysis::explain(*call.member.whole_run(call.stop), span);
  }
  if (auto report = call.member.history().postmortem()) return *std::move(report);
  throw support::Error("no run of this target is known to have ended", std::errc::no_message);
}

v1::Flame flame(const Call& call) {
  const auto kind = proto::profile_named(call.text("kind"));
  if (!kind || *kind == v1::PROFILE_KIND_TRACE)
    throw support::Error("kind must be heap, allocs, goroutine, cpu, block or mutex");
  v1::ProfileRequest request;
  request.set_kind(*kind);
  request.set_duration_ns(std::min<int64_t>(call.number("seconds", 0), INT32_MAX) * base::kSecond);
  const auto client = call.member.client();
  // Asked first, so that across a restart a new profile may pass for an old one, but never the reverse.
  const v1::StatsResponse before = client->stats(call.stop);
  const base::Nanos asked = support::now();
  const std::string file = client->profile(request, call.stop).data();
  const base::Nanos taken = before.sample().unix_ns() + support::now() - asked;
  v1::Flame flame = to_flame(file);
  *flame.mutable_process() = before.process();
  flame.set_unix_ns(taken);
  return flame;
}

v1::Prediction whatif(const Call& call) {
  std::vector<std::string> words;
  for (const auto& [name, value] : call.settings()) words.push_back(name + '=' + value);
  return analysis::predict(*call.member.whole_run(call.stop), analysis::parse_tuning(words));
}

// Without changes, it tells whether control is allowed.
v1::SetResponse set(const Call& call) {
  v1::SetRequest request;
  request.set_duration_ns(kTrial.count());
  for (const auto& [name, value] : call.settings()) {
    v1::SetRequest::Change& change = *request.add_changes();
    change.set_name(name);
    change.set_value(value);
  }
  return call.member.client()->set(request);
}

v1::SetResponse undo(const Call& call) {
  v1::SetRequest request;
  request.set_revert(true);
  return call.member.client()->set(request);
}

}  // namespace

void add_api_routes(HttpServer& server, const Fleet& fleet, Errands& errands) {
  using Answer = std::function<std::string(const Call&)>;
  const auto route = [&](const char* path, const std::vector<const char*>& names, const Answer& answer, Method method) {
    const auto handler = [&fleet, &errands, names, answer](const Request& request,
                                                           const std::shared_ptr<Member>& member) {
      std::map<std::string, std::string> parameters;
      for (const char* name : names) parameters[name] = request.parameter(name);
      const std::string other = request.parameter("before_target");
      const std::shared_ptr<Member> before = other.empty() ? member : fleet.find(other);
      if (!before) return request.fail(Status::not_found, "This server does not follow that before_target.");
      errands.run(request, [=](const std::stop_token& stop) -> Errands::Reply {
        return {kJson, answer({*member, *before, parameters, stop})};
      });
    };
    fleet.route(server, path, handler, method);
  };
  const auto json = [](auto message) -> Answer {
    return [message](const Call& call) { return proto::to_json(message(call)); };
  };

  route("/api/history", {"from", "to"}, json(history), Method::get);
  route("/api/ledger", {"at"}, json(ledger), Method::get);
  route("/api/stats", {}, json([](const Call& call) { return call.member.client()->stats(call.stop); }), Method::get);
  route("/api/latency", {}, json([](const Call& call) { return call.member.client()->latency(call.stop); }),
        Method::get);
  route("/api/flame", {"kind", "seconds"}, json(flame), Method::get);
  route("/api/snapshot", {}, json(take_snapshot), Method::post);
  route("/api/heap", {"rows", "snapshot"}, json(heap_report), Method::get);
  route("/api/why", {"rows", "snapshot", "type"}, json(paths), Method::get);
  route("/api/diff", {"rows", "snapshot", "before"}, json(heap_diff), Method::get);
  route("/api/goroutines", {"rows", "snapshot"}, json(goroutines), Method::get);
  route("/api/whatif", {"gogc", "memlimit"}, json(whatif), Method::get);
  route("/api/set", {"gogc", "memlimit"}, json(set), Method::post);
  route("/api/undo", {}, json(undo), Method::post);
  route("/api/postmortem", {"seconds"}, json(postmortem), Method::get);

  server.route("/api/access", [](const Request& request) {
    v1::Grant grant;
    grant.set_control(request.role() == Role::controller);
    request.reply(kJson, proto::to_json(grant));
  });
  server.route("/api/fleet", [&fleet, kept = std::string(), expires = base::Nanos{0}](const Request& request) mutable {
    if (support::now() >= expires) {
      kept = proto::to_json(fleet.health());
      expires = support::now() + kFleetLifetime;
    }
    request.reply(kJson, kept);
  });
}

}  // namespace tern::dashboards
