#include "cache/store.h"

#include <algorithm>
#include <charconv>
#include <mutex>
#include <new>
#include <string>

namespace cache {
namespace {

using namespace std::chrono_literals;
using tern::String;

// The key's value in `wanted`, or null. It must not be in `other`.
auto* find_as(auto& wanted, const auto& other, std::string_view key) {
  const auto found = wanted.find(key);
  if (found == wanted.end() && other.contains(key)) {
    throw CommandError("WRONGTYPE the key holds another kind of value");
  }
  return found != wanted.end() ? &found->second : nullptr;
}

void shrink_if_sparse(auto& map) try {
  if (map.size() < map.bucket_count() / 8) map.rehash(0);
} catch (const std::bad_alloc&) {
  return;  // The next sweep tries again.
}

}  // namespace

int64_t to_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const bool padded = text.starts_with("-0") || (text.starts_with('0') && text.size() > 1);
  if (error != std::errc() || end != text.end() || padded) throw CommandError("ERR the value is not a 64-bit integer");
  return value;
}

bool Store::Shard::contains(std::string_view key) const { return strings.contains(key) || lists.contains(key); }

bool Store::Shard::erase(std::string_view key) {
  deadlines.erase(key);
  return strings.erase(key) + lists.erase(key) > 0;
}

void Store::Shard::expire_at(const String& key, tern::Time deadline) try {
  deadlines[key] = deadline;
  next_deadline = std::min(next_deadline, deadline);
} catch (const std::bad_alloc&) {
  erase(key);  // A cache may forget early, but must not keep for ever.
  throw;
}

void Store::Shard::sweep() {
  const std::lock_guard lock(mutex);
  if (const tern::Time now = tern::Clock::now(); next_deadline <= now) {
    next_deadline = tern::Time::max();
    erase_if(deadlines, [&](const auto& entry) {
      const auto& [key, deadline] = entry;
      if (deadline > now) {
        next_deadline = std::min(next_deadline, deadline);
        return false;
      }
      strings.erase(key);
      lists.erase(key);
      return true;
    });
  }
  shrink_if_sparse(strings);
  shrink_if_sparse(lists);
  shrink_if_sparse(deadlines);
}

template <typename Use>
auto Store::with_shard(std::string_view key, Use use) {
  Shard& shard = shards_[tern::hash_bytes(key) % shards_.size()];
  const std::lock_guard lock(shard.mutex);
  const auto deadline = shard.deadlines.find(key);
  if (deadline != shard.deadlines.end() && deadline->second <= tern::Clock::now()) shard.erase(key);
  return use(shard);
}

std::optional<String> Store::get(std::string_view key) {
  return with_shard(key, [&](Shard& shard) {
    const String* value = find_as(shard.strings, shard.lists, key);
    return value != nullptr ? std::optional(*value) : std::nullopt;
  });
}

bool Store::set(std::string_view key, std::string_view value, const SetOptions& options) {
  const String copy(value);
  return with_shard(key, [&](Shard& shard) {
    if (options.must_exist && *options.must_exist != shard.contains(key)) return false;
    const String stored_key = shard.strings.insert_or_assign(key, copy).first->first;
    shard.lists.erase(key);
    if (options.deadline) {
      shard.expire_at(stored_key, *options.deadline);  // Shares the key's characters.
    } else {
      shard.deadlines.erase(key);
    }
    return true;
  });
}

int64_t Store::increment(std::string_view key, int64_t step) {
  return with_shard(key, [&](Shard& shard) {
    const String* old = find_as(shard.strings, shard.lists, key);
    int64_t sum = 0;
    if (__builtin_add_overflow(old != nullptr ? to_integer(*old) : 0, step, &sum)) {
      throw CommandError("ERR the result would overflow");
    }
    shard.strings.insert_or_assign(key, String(std::to_string(sum)));
    return sum;
  });
}

size_t Store::push_front(std::string_view key, const tern::Vector<String>& values) {
  return with_shard(key, [&](Shard& shard) {
    auto* list = find_as(shard.lists, shard.strings, key);
    if (list == nullptr) return shard.lists.try_emplace(key, values).first->second.size();
    list->push_front(values);
    return list->size();
  });
}

std::optional<String> Store::pop_front(std::string_view key) {
  return with_shard(key, [&](Shard& shard) -> std::optional<String> {
    auto* list = find_as(shard.lists, shard.strings, key);
    if (list == nullptr) return std::nullopt;
    String value = list->pop_front();
    if (list->size() == 0) shard.erase(key);
    return value;
  });
}

tern::Vector<List::Block> Store::range(std::string_view key, int64_t first, int64_t last) {
  return with_shard(key, [&](Shard& shard) -> tern::Vector<List::Block> {
    const auto* list = find_as(shard.lists, shard.strings, key);
    if (list == nullptr) return {};
    const int64_t size = std::ssize(*list);
    first = std::max<int64_t>(first < 0 ? size + first : first, 0);
    last = std::min(last < 0 ? size + last : last, size - 1);
    if (first > last) return {};
    return list->range(first, last + 1);
  });
}

bool Store::contains(std::string_view key) {
  return with_shard(key, [&](Shard& shard) { return shard.contains(key); });
}

bool Store::erase(std::string_view key) {
  return with_shard(key, [&](Shard& shard) { return shard.erase(key); });
}

bool Store::expire_at(std::string_view key, tern::Time deadline) {
  return with_shard(key, [&](Shard& shard) {
    if (!shard.contains(key)) return false;
    shard.expire_at(String(key), deadline);
    return true;
  });
}

int64_t Store::seconds_left(std::string_view key) {
  return with_shard(key, [&](Shard& shard) -> int64_t {
    const auto deadline = shard.deadlines.find(key);
    if (deadline == shard.deadlines.end()) return shard.contains(key) ? -1 : -2;
    return std::chrono::round<std::chrono::seconds>(deadline->second - tern::Clock::now()).count();
  });
}

size_t Store::size() {
  size_t total = 0;
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.mutex);
    total += shard.strings.size() + shard.lists.size();
  }
  return total;
}

void Store::clear() {
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.mutex);
    shard.strings = {};
    shard.lists = {};
    shard.deadlines = {};
  }
}

void Store::sweep_until(const tern::Context& context) {
  const tern::Ticker ticker(1s);
  while (tern::select(tern::on_recv(ticker.chan(), [](auto) {}), tern::on_recv(context.done(), [](auto) {})) == 0) {
    for (Shard& shard : shards_) {
      shard.sweep();
      tern::yield();
    }
  }
}

}  // namespace cache
