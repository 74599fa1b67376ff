#include "routes/api.h"

#include <algorithm>

#include "routes/flame.h"
#include "tern/analysis/ledger_rows.h"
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
constexpr size_t kMostPaths = 6;
constexpr int kMostRows = 200;

// What an answer may use. It is worked out on another thread, which must not touch the request.
struct Call {
  Member& member;
  const std::map<std::string, std::string>& parameters;
  const std::stop_token& stop;

  const std::string& text(const char* name) const { return parameters.at(name); }

  int64_t number(const char* name, int64_t fallback) const {
    const auto value = text(name).empty() ? fallback : base::to_integer<int64_t>(text(name));
    if (!value || *value < 0) throw support::Error(std::string(name) + " must be a whole number");
    return *value;
  }

  // The latest, unless the parameter names one.
  Member::Snapshot snapshot(const char* name) const {
    const std::vector<Member::Snapshot> all = member.snapshots();
    const int64_t id = number(name, 0);
    const auto found = std::find_if(all.rbegin(), all.rend(),
                                    [id](const auto& each) { return id == 0 || Member::id_of(*each) == id; });
    if (found == all.rend()) throw support::Error("the server does not have that snapshot; take another");
    return *found;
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

template <class Message>
void keep_first_rows(google::protobuf::RepeatedPtrField<Message>* rows) {
  if (rows->size() > kMostRows) rows->DeleteSubrange(kMostRows, rows->size() - kMostRows);
}

v1::Series history(const Call& call) {
  return call.member.history().series(std::min(call.number("from", 0), kLatest),
                                      std::min(call.number("to", kLatest), kLatest));
}

v1::LedgerTable ledger(const Call& call) {
  v1::LedgerTable table;
  for (const analysis::LedgerRow& row : analysis::ledger_rows(call.member.history().health().sample().ledger())) {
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
  v1::HeapReport report = call.snapshot("snapshot")->heap();
  keep_first_rows(report.mutable_types());
  keep_first_rows(report.mutable_roots());
  return report;
}

v1::HeapDiff heap_diff(const Call& call) {
  v1::HeapDiff changes = analysis::diff(*call.snapshot("before"), *call.snapshot("snapshot"));
  keep_first_rows(changes.mutable_types());
  keep_first_rows(changes.mutable_roots());
  return changes;
}

v1::GoroutineReport goroutines(const Call& call) {
  const Member::Snapshot latest = call.snapshot("snapshot");
  const std::vector<Member::Snapshot> all = call.member.snapshots();
  v1::GoroutineReport report =
      all.size() > 1 ? analysis::goroutine_growth(*all.front(), *latest) : latest->goroutines();
  keep_first_rows(report.mutable_groups());
  return report;
}

v1::Flame flame(const Call& call) {
  const auto kind = proto::profile_named(call.text("kind"));
  if (!kind || *kind == v1::PROFILE_KIND_TRACE)
    throw support::Error("kind must be heap, allocs, goroutine, cpu, block or mutex");
  v1::ProfileRequest request;
  request.set_kind(*kind);
  request.set_duration_ns(std::min<int64_t>(call.number("seconds", 0), INT32_MAX) * base::kSecond);
  return to_flame(call.member.client().profile(request, call.stop).data());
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
  return call.member.client().set(request);
}

}  // namespace

void add_api_routes(HttpServer& server, const Fleet& fleet, Errands& errands) {
  using Answer = std::function<std::string(const Call&)>;
  const auto route = [&](const char* path, const std::vector<const char*>& names, const Answer& answer, Method method) {
    const auto handler = [&errands, names, answer](const Request& request, const std::shared_ptr<Member>& member) {
      std::map<std::string, std::string> parameters;
      for (const char* name : names) parameters[name] = request.parameter(name);
      errands.run(request, [=](const std::stop_token& stop) -> Errands::Reply {
        return {kJson, answer({*member, parameters, stop})};
      });
    };
    fleet.route(server, path, handler, method);
  };
  const auto json = [](auto message) -> Answer {
    return [message](const Call& call) { return proto::to_json(message(call)); };
  };
  const auto paths = [](const Call& call) {
    return analysis::why(*call.snapshot("snapshot"), call.text("type"), kMostPaths);
  };

  route("/api/history", {"from", "to"}, json(history), Method::get);
  route("/api/ledger", {}, json(ledger), Method::get);
  route("/api/stats", {}, json([](const Call& call) { return call.member.client().stats(call.stop); }), Method::get);
  route("/api/latency", {}, json([](const Call& call) { return call.member.client().latency(call.stop); }),
        Method::get);
  route("/api/flame", {"kind", "seconds"}, json(flame), Method::get);
  route("/api/snapshot", {}, json(take_snapshot), Method::post);
  route("/api/heap", {"snapshot"}, json(heap_report), Method::get);
  route("/api/why", {"snapshot", "type"}, json(paths), Method::get);
  route("/api/diff", {"snapshot", "before"}, json(heap_diff), Method::get);
  route("/api/goroutines", {"snapshot"}, json(goroutines), Method::get);
  route("/api/whatif", {"gogc", "memlimit"}, json(whatif), Method::get);
  route("/api/set", {"gogc", "memlimit"}, json(set), Method::post);

  server.route("/api/fleet", [&fleet, kept = std::string(), expires = base::Nanos{0}](const Request& request) mutable {
    if (support::now() >= expires) {
      kept = proto::to_json(fleet.health());
      expires = support::now() + kFleetLifetime;
    }
    request.reply(kJson, kept);
  });
}

}  // namespace tern::dashboards
