// The history file: see docs/history-format.md. Each point is kept three times over: by the second, by the half minute
// and by ten minutes, each for longer than the last, so that any range is read from a few thousand rows.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "tern/base/nanos.h"
#include "tern/v1/dashboard.pb.h"

struct sqlite3;
struct sqlite3_stmt;

namespace tern::dashboards {

// Any thread may call any method. A failure to write, such as a full disk, is reported once and loses only history.
class Store {
 public:
  static constexpr const char* kInMemory = ":memory:";
  static constexpr int64_t kDefaultSize = int64_t{256} << 20;
  static constexpr int64_t kLeastSize = int64_t{1} << 20;

  // Throws support::Error, whose kind is device_or_resource_busy if another server has the file.
  explicit Store(const std::string& path = kInMemory, int64_t max_bytes = kDefaultSize);
  ~Store();

  struct Entry {
    int64_t id = 0;
    v1::Checkpoint checkpoint{};
    base::Nanos newest_point = 0;
  };
  // Adds the target if it is new.
  Entry open(const std::string& key);

  void add(int64_t target, std::span<const v1::Point> points);
  void add(int64_t target, const v1::Mark& mark);
  void save(int64_t target, const v1::Checkpoint& checkpoint);

  // The last that ends by `time`, in as much detail as is kept. Empty if there is none.
  v1::Point point_at(int64_t target, base::Nanos time);
  // At most about a thousand points.
  v1::Series read(int64_t target, base::Nanos from, base::Nanos to);

  // Until this call, a crash would lose what was added.
  void commit();
  void drop_expired(base::Nanos now);

 private:
  class Query;

  template <class Change>
  void write(Change change);
  int64_t number(const char* sql);
  void drop_before(size_t tier, int64_t bucket);
  void make_room();

  std::mutex mutex_;
  const std::string path_;
  const int64_t max_bytes_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
  bool has_complained_ = false;
};

}  // namespace tern::dashboards
