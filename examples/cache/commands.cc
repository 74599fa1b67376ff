#include "cache/commands.h"

#include <algorithm>

#include "common/text.h"

namespace cache {
namespace {

using namespace std::chrono_literals;
using service::is;

// A client's word, made safe for a line of the protocol and for a terminal.
std::string quoted(std::string_view word) {
  std::string text(word.substr(0, 64));
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
  return "'" + text + "'";
}

tern::Time from_now(int64_t count, std::chrono::milliseconds unit) {
  if (count > std::chrono::years(100) / unit) throw CommandError("ERR the expiry time is more than 100 years away");
  return tern::Clock::now() + std::max<int64_t>(count, 0) * unit;
}

// What a command works with.
struct Call {
  Store& store;
  Client& client;
  Words args;
};

void set(Call call) {
  Store::SetOptions options;
  for (size_t i = 2; i < call.args.size(); ++i) {
    const std::string_view option = call.args[i];
    if ((is(option, "NX") || is(option, "XX")) && !options.must_exist) {
      options.must_exist = is(option, "XX");
    } else if ((is(option, "EX") || is(option, "PX")) && !options.deadline && ++i < call.args.size()) {
      const int64_t count = to_integer(call.args[i]);
      if (count <= 0) throw CommandError("ERR the expiry time must be positive");
      options.deadline = from_now(count, is(option, "EX") ? 1000ms : 1ms);
    } else {
      throw CommandError("ERR syntax error at " + quoted(option));
    }
  }
  if (!call.store.set(call.args[0], call.args[1], options)) return call.client.bulk(std::nullopt);
  call.client.status("OK");
}

void lpush(Call call) {
  const tern::Vector<tern::String> values(call.args.begin() + 1, call.args.end());
  call.client.integer(call.store.push_front(call.args[0], values));
}

void lrange(Call call) {
  const auto blocks = call.store.range(call.args[0], to_integer(call.args[1]), to_integer(call.args[2]));
  size_t count = 0;
  for (const List::Block& block : blocks) count += block.size();
  call.client.array(count);
  for (const List::Block& block : blocks) {
    for (size_t i = block.size(); i-- > 0;) call.client.bulk(block[i]);
  }
}

template <bool (Store::*kMethod)(std::string_view)>
void count_keys(Call call) {
  call.client.integer(std::ranges::count_if(call.args, [&](auto key) { return (call.store.*kMethod)(key); }));
}

void expire(Call call) {
  call.client.integer(call.store.expire_at(call.args[0], from_now(to_integer(call.args[1]), 1s)) ? 1 : 0);
}

void flushall(Call call) {
  call.store.clear();
  call.client.status("OK");
}

// redis-benchmark asks whether the server saves to disk.
void config(Call call) {
  if (!is(call.args[0], "GET")) throw CommandError("ERR only CONFIG GET is supported");
  if (!is(call.args[1], "save") && !is(call.args[1], "appendonly")) return call.client.array(0);
  call.client.array(2);
  call.client.bulk(call.args[1]);
  call.client.bulk(is(call.args[1], "save") ? "" : "no");
}

void info(Call call) {
  const tern::MemStats stats = tern::mem_stats();
  call.client.bulk("# Memory\r\nused_memory:" + std::to_string(stats.heap_alloc) + "\r\nlive_memory:" +
                   std::to_string(stats.heap_live) + "\r\ngc_cycles:" + std::to_string(stats.num_gc) + "\r\n");
}

struct Command {
  std::string_view name;
  size_t fewest_args;
  size_t most_args;
  void (*run)(Call);
};

constexpr size_t kMany = SIZE_MAX;
constexpr Command kCommands[] = {
    {"GET", 1, 1, [](Call c) { c.client.bulk(c.store.get(c.args[0])); }},
    {"SET", 2, kMany, set},
    {"INCR", 1, 1, [](Call c) { c.client.integer(c.store.increment(c.args[0], 1)); }},
    {"INCRBY", 2, 2, [](Call c) { c.client.integer(c.store.increment(c.args[0], to_integer(c.args[1]))); }},
    {"DECR", 1, 1, [](Call c) { c.client.integer(c.store.increment(c.args[0], -1)); }},
    {"DEL", 1, kMany, count_keys<&Store::erase>},
    {"EXISTS", 1, kMany, count_keys<&Store::contains>},
    {"EXPIRE", 2, 2, expire},
    {"TTL", 1, 1, [](Call c) { c.client.integer(c.store.seconds_left(c.args[0])); }},
    {"LPUSH", 2, kMany, lpush},
    {"LPOP", 1, 1, [](Call c) { c.client.bulk(c.store.pop_front(c.args[0])); }},
    {"LRANGE", 3, 3, lrange},
    {"PING", 0, 1, [](Call c) { c.args.empty() ? c.client.status("PONG") : c.client.bulk(c.args[0]); }},
    {"ECHO", 1, 1, [](Call c) { c.client.bulk(c.args[0]); }},
    {"DBSIZE", 0, 0, [](Call c) { c.client.integer(c.store.size()); }},
    {"FLUSHALL", 0, 0, flushall},
    {"INFO", 0, kMany, info},
    {"CONFIG", 2, 2, config},
    {"COMMAND", 0, kMany, [](Call c) { c.client.array(0); }},  // redis-cli asks for hints.
    {"QUIT", 0, 0, [](Call c) { c.client.status("OK"); }},
};

}  // namespace

bool execute(Store& store, Client& client, Words words) {
  if (words.empty()) return true;
  const std::string_view name = words[0];
  const Words args = words.subspan(1);
  // Otherwise any web page could have a browser post commands here.
  if (is(name, "POST") || is(name, "Host:")) throw ProtocolError("this is not an HTTP server");
  try {
    const Command* command = std::ranges::find_if(kCommands, [&](const Command& c) { return is(name, c.name); });
    if (command == std::end(kCommands)) throw CommandError("ERR unknown command " + quoted(name));
    if (args.size() < command->fewest_args || args.size() > command->most_args) {
      throw CommandError("ERR wrong number of arguments for " + quoted(name));
    }
    command->run({store, client, args});
    return command->name != "QUIT";
  } catch (const CommandError& error) {
    client.error(error.what());
    return true;
  }
}

}  // namespace cache
