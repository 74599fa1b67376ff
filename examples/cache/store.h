// The cache's data, all of it managed. Values are Strings, so a reader keeps one without copying it or holding a lock.
#pragma once

#include <tern/tern.h>

#include <array>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "cache/list.h"

namespace cache {

// Fails one command. The text is the reply.
struct CommandError : std::runtime_error {
  using runtime_error::runtime_error;
};

// Throws CommandError unless `text` is an integer in its one spelling: as in Redis, not 007, -0 or +1.
int64_t to_integer(std::string_view text);

// Any goroutine may call any method. A key holds a string or a list; the wrong one is a CommandError.
class Store {
 public:
  struct SetOptions {
    std::optional<tern::Time> deadline;
    std::optional<bool> must_exist;
  };

  std::optional<tern::String> get(std::string_view key);
  bool set(std::string_view key, std::string_view value, const SetOptions& options);
  int64_t increment(std::string_view key, int64_t step);

  // Returns the new length.
  size_t push_front(std::string_view key, const tern::Vector<tern::String>& values);
  std::optional<tern::String> pop_front(std::string_view key);
  // Both ends are included, and a negative one counts from the back.
  tern::Vector<List::Block> range(std::string_view key, int64_t first, int64_t last);

  // These return whether the key exists.
  bool contains(std::string_view key);
  bool erase(std::string_view key);
  bool expire_at(std::string_view key, tern::Time deadline);

  // As Redis's TTL: -1 if the key does not expire, and -2 if there is none.
  int64_t seconds_left(std::string_view key);

  size_t size();
  void clear();

  // Drops the expired keys that nobody asks for, about once a second, until `context` is cancelled.
  void sweep_until(const tern::Context& context);

 private:
  // A table that grows holds up only the clients of its own shard, and for a thousandth of the time.
  struct Shard {
    bool contains(std::string_view key) const;
    bool erase(std::string_view key);
    void expire_at(const tern::String& key, tern::Time deadline);
    void sweep();

    tern::Mutex mutex;
    tern::Map<tern::String, tern::String> strings;
    tern::Map<tern::String, List> lists;
    tern::Map<tern::String, tern::Time> deadlines;  // Apart, so that other keys pay nothing for them.
    tern::Time next_deadline = tern::Time::max();   // No key expires before this.
  };

  // Calls `use(shard)` with the key's shard locked, and the key gone if it has expired.
  template <typename Use>
  auto with_shard(std::string_view key, Use use);

  std::array<Shard, 1024> shards_;
};

}  // namespace cache
