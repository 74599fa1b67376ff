#include "history/store.h"

#include <fcntl.h>
#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "history/points.h"
#include "tern/support/error.h"
#include "tern/support/file.h"
#include "tern/support/text.h"

namespace tern::dashboards {
namespace {

using base::kSecond;
using base::Nanos;

constexpr int64_t kApplicationId = 0x5465726e;  // "Tern"
constexpr int64_t kSchemaVersion = 1;
constexpr int64_t kPageSize = 4096;
constexpr int64_t kMostRows = 4000;
constexpr int64_t kMostPoints = 900;
constexpr Nanos kHour = 3600 * kSecond;

struct Tier {
  Nanos step;
  Nanos kept;
};
constexpr std::array<Tier, 3> kTiers{{{kSecond, 2 * kHour}, {30 * kSecond, 72 * kHour}, {600 * kSecond, 2160 * kHour}}};

constexpr const char* kSchema = R"(
  CREATE TABLE targets (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, checkpoint BLOB);
  CREATE TABLE points (tier, target, bucket, point BLOB, PRIMARY KEY (tier, target, bucket)) WITHOUT ROWID;
  CREATE TABLE marks (target, time, mark BLOB, PRIMARY KEY (target, time, mark)) WITHOUT ROWID;)";

[[noreturn]] void fail(sqlite3* database) {
  throw support::Error(sqlite3_errmsg(database), sqlite3_errcode(database) == SQLITE_BUSY
                                                     ? std::errc::device_or_resource_busy
                                                     : std::errc::io_error);
}

void execute(sqlite3* database, const std::string& sql) {
  if (sqlite3_exec(database, sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) fail(database);
}

}  // namespace

// One use of a statement, which is prepared once.
class Store::Query {
 public:
  template <class... Values>
  Query(Store& store, const char* sql, const Values&... values) : database_(store.database_.get()) {
    auto& kept = store.statements_.try_emplace(sql, nullptr, sqlite3_finalize).first->second;
    if (!kept && sqlite3_prepare_v2(database_, sql, -1, &statement_, nullptr) != SQLITE_OK) fail(database_);
    if (!kept) kept.reset(statement_);
    statement_ = kept.get();
    [[maybe_unused]] int index = 0;
    (bind(++index, values), ...);
  }
  Query(const Query&) = delete;
  Query& operator=(const Query&) = delete;
  ~Query() { sqlite3_reset(statement_); }

  // Whether there is a row.
  bool step() {
    const int result = sqlite3_step(statement_);
    if (result != SQLITE_ROW && result != SQLITE_DONE) fail(database_);
    return result == SQLITE_ROW;
  }

  int64_t number(int column = 0) const { return sqlite3_column_int64(statement_, column); }

  template <class Message>
  Message message(int column = 0) const {
    Message parsed;
    const void* const bytes = sqlite3_column_blob(statement_, column);
    if (!parsed.ParseFromArray(bytes, sqlite3_column_bytes(statement_, column))) parsed.Clear();
    return parsed;
  }

 private:
  void bind(int index, int64_t value) { sqlite3_bind_int64(statement_, index, value); }
  void bind(int index, const std::string& bytes) {
    sqlite3_bind_blob64(statement_, index, bytes.data(), bytes.size(), SQLITE_TRANSIENT);
  }
  void bind(int index, const google::protobuf::MessageLite& message) { bind(index, message.SerializeAsString()); }

  sqlite3* database_;
  sqlite3_stmt* statement_ = nullptr;
};

Store::Store(const std::string& path, int64_t max_bytes)
    : path_(path), max_bytes_(max_bytes), database_(nullptr, sqlite3_close) {
  const std::string mend = "choose another with --history FILE, or give --history off";
  // SQLite would let other users read it.
  if (path != kInMemory && !support::Fd(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR))) {
    throw support::Error::from_errno(errno, "cannot open the history file " + path, mend);
  }
  try {
    sqlite3* opened = nullptr;
    const int result = sqlite3_open_v2(path.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    database_.reset(opened);
    if (result != SQLITE_OK) fail(opened);
    execute(opened, "PRAGMA locking_mode = EXCLUSIVE");
    const bool is_new = number("SELECT count(*) FROM sqlite_schema") == 0;
    if (!is_new && number("PRAGMA application_id") != kApplicationId) throw support::Error("it is another program's");
    const int64_t version = is_new ? kSchemaVersion : number("PRAGMA user_version");
    if (version > kSchemaVersion) throw support::Error::newer_format(version, kSchemaVersion);
    if (version != kSchemaVersion) throw support::Error("its header is corrupt");
    execute(opened,
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304;"
            "BEGIN EXCLUSIVE;" +
                std::string(is_new ? kSchema : "") + "PRAGMA application_id = " + std::to_string(kApplicationId) +
                "; PRAGMA user_version = " + std::to_string(kSchemaVersion));
    make_room();
    execute(opened, "COMMIT");
    // The cap may have been lowered.
    if (number("PRAGMA page_count") * kPageSize > max_bytes) execute(opened, "VACUUM");
  } catch (const support::Error& error) {
    throw support::Error("cannot use the history file " + path + ": " + error.what() + "; " + mend, error.kind());
  }
}

Store::~Store() { commit(); }

int64_t Store::number(const char* sql) {
  Query query(*this, sql);
  return query.step() ? query.number() : 0;
}

template <class Change>
void Store::write(Change change) {
  const std::lock_guard lock(mutex_);
  try {
    if (sqlite3_get_autocommit(database_.get()) != 0) Query(*this, "BEGIN").step();
    change();
  } catch (const support::Error& error) {
    if (!std::exchange(has_complained_, true))
      std::fprintf(stderr, "tern: cannot write history to %s: %s\n", support::printable(path_).c_str(), error.what());
  }
}

void Store::commit() {
  write([this] { Query(*this, "COMMIT").step(); });
}

Store::Entry Store::open(const std::string& key) {
  Entry entry;
  write([&] {
    Query(*this, "INSERT OR IGNORE INTO targets (key) VALUES (?)", key).step();
    Query target(*this, "SELECT id, checkpoint FROM targets WHERE key = ?", key);
    target.step();
    entry = {target.number(), target.message<v1::Checkpoint>(1)};
    Query newest(*this, "SELECT point FROM points WHERE tier = ? AND target = ? ORDER BY bucket DESC",
                 kTiers.size() - 1, entry.id);
    if (newest.step()) entry.newest_point = newest.message<v1::Point>().unix_ns();
  });
  return entry;
}

void Store::add(int64_t target, std::span<const v1::Point> points) {
  if (points.empty()) return;
  write([&] {
    for (size_t tier = 0; tier < kTiers.size(); ++tier) {
      std::map<int64_t, v1::Point> buckets;
      for (const v1::Point& point : points) merge(buckets[point.unix_ns() / kTiers[tier].step], point);
      for (auto& [bucket, sum] : buckets) {
        if (Query old(*this, "SELECT point FROM points WHERE tier = ? AND target = ? AND bucket = ?", tier, target,
                      bucket);
            old.step()) {
          merge(sum, old.message<v1::Point>());
        }
        Query(*this, "REPLACE INTO points VALUES (?, ?, ?, ?)", tier, target, bucket, sum).step();
      }
    }
    make_room();
  });
}

void Store::add(int64_t target, const v1::Mark& mark) {
  write([&] { Query(*this, "INSERT OR IGNORE INTO marks VALUES (?, ?, ?)", target, mark.unix_ns(), mark).step(); });
}

void Store::save(int64_t target, const v1::Checkpoint& checkpoint) {
  write([&] { Query(*this, "UPDATE targets SET checkpoint = ? WHERE id = ?", checkpoint, target).step(); });
}

void Store::drop_before(size_t tier, int64_t bucket) {
  Query(*this, "DELETE FROM points WHERE tier = ? AND target IN (SELECT id FROM targets) AND bucket < ?", tier, bucket)
      .step();
  if (tier + 1 < kTiers.size()) return;
  Query(*this, "DELETE FROM marks WHERE time < ?", bucket * kTiers[tier].step).step();
  Query(*this,
        "UPDATE targets SET checkpoint = NULL WHERE checkpoint IS NOT NULL AND "
        "NOT EXISTS (SELECT 1 FROM points WHERE tier = ? AND target = id)",
        tier)
      .step();
}

void Store::drop_expired(Nanos now) {
  write([&] {
    for (size_t tier = 0; tier < kTiers.size(); ++tier)
      drop_before(tier, (now - kTiers[tier].kept) / kTiers[tier].step);
  });
}

// Takes the oldest fifth from the tier with the most rows, so detail goes before the long view does.
void Store::make_room() {
  while ((number("PRAGMA page_count") - number("PRAGMA freelist_count")) * kPageSize > max_bytes_ / 8 * 7) {
    size_t tier = 0;
    int64_t bucket = 0;
    {
      Query largest(*this, "SELECT tier, min(bucket), max(bucket) FROM points GROUP BY tier ORDER BY count(*) DESC");
      if (!largest.step()) return;
      tier = std::min<size_t>(largest.number(), kTiers.size() - 1);
      bucket = largest.number(1) + (largest.number(2) - largest.number(1)) / 5 + 1;
    }
    const int64_t changes = sqlite3_total_changes64(database_.get());
    drop_before(tier, bucket);
    if (sqlite3_total_changes64(database_.get()) == changes) return;
  }
}

v1::Point Store::point_at(int64_t target, Nanos time) {
  const std::lock_guard lock(mutex_);
  for (size_t tier = 0; tier < kTiers.size(); ++tier) {
    Query rows(*this, "SELECT point FROM points WHERE tier = ? AND target = ? AND bucket <= ? ORDER BY bucket DESC",
               tier, target, time / kTiers[tier].step);
    while (rows.step()) {
      if (auto point = rows.message<v1::Point>(); point.unix_ns() <= time) return point;
    }
  }
  return {};
}

v1::Series Store::read(int64_t target, Nanos from, Nanos to) {
  const std::lock_guard lock(mutex_);
  v1::Series series;
  std::array<Nanos, kTiers.size()> begins{};
  Nanos oldest = base::kForever;
  for (size_t tier = 0; tier < kTiers.size(); ++tier) {
    Query first(*this, "SELECT bucket FROM points WHERE tier = ? AND target = ? ORDER BY bucket", tier, target);
    begins[tier] = first.step() ? first.number() * kTiers[tier].step : base::kForever;
    // A coarse bucket begins before its first point, so it counts only if the whole of it is older.
    if (begins[tier] < oldest - kTiers[tier].step) oldest = begins[tier];
  }
  if (oldest == base::kForever) return series;
  series.set_oldest_unix_ns(oldest);
  from = std::max(from, oldest);
  const Nanos marks_to = to;  // A run ends after its last point.
  Query last(*this, "SELECT point FROM points WHERE tier = ? AND target = ? ORDER BY bucket DESC", kTiers.size() - 1,
             target);
  if (last.step()) to = std::min(to, last.message<v1::Point>().unix_ns());
  to = std::max(to, from);

  size_t tier = 0;
  while (tier + 1 < kTiers.size() && (begins[tier] > from || (to - from) / kTiers[tier].step > kMostRows)) ++tier;
  const Nanos step = kTiers[tier].step;
  const int64_t merged = std::max<int64_t>(((to - from) / step + kMostPoints - 1) / kMostPoints, 1);
  series.set_step_ns(merged * step);
  Query rows(
      *this,
      "SELECT bucket, point FROM points WHERE tier = ? AND target = ? AND bucket BETWEEN ? AND ? ORDER BY bucket", tier,
      target, (from / step / merged - 1) * merged, to / step + 1);
  for (int64_t group = INT64_MIN; rows.step();) {
    if (std::exchange(group, rows.number() / merged) != rows.number() / merged) series.add_points();
    merge(*series.mutable_points()->rbegin(), rows.message<v1::Point>(1));
  }
  Query marks(*this, "SELECT mark FROM marks WHERE target = ? AND time BETWEEN ? AND ? ORDER BY time DESC LIMIT 256",
              target, from, marks_to);
  while (marks.step()) *series.add_marks() = marks.message<v1::Mark>();
  Query count(*this, "SELECT count(*) FROM marks WHERE target = ? AND time BETWEEN ? AND ?", target, from, marks_to);
  count.step();
  series.set_omitted_marks(count.number() - series.marks_size());
  std::reverse(series.mutable_marks()->begin(), series.mutable_marks()->end());
  return series;
}

}  // namespace tern::dashboards
