// The cache example's reader of the Redis protocol, and its commands, over a real socket.
#include <tern/tern.h>
#include <unistd.h>

#include <charconv>
#include <functional>

#include "cache/commands.h"
#include "fuzz/registry.h"

namespace tern::fuzz {
namespace {

using Request = std::vector<std::string>;

// Has `serve` read `pieces`, which arrive one by one, and returns what it wrote.
std::string converse(std::initializer_list<std::string_view> pieces, const std::function<void(cache::Client&)>& serve) {
  static const std::string address = "unix:@tern-fuzz-" + std::to_string(getpid());
  static const net::Listener listener = net::listen(address).value();
  const net::Conn near = net::dial(address).value();
  std::string replies;
  run([&] {
    WaitGroup peers;
    peers.go([&] {
      for (const std::string_view piece : pieces) {
        static_cast<void>(near.write(piece));
        sleep(std::chrono::microseconds(1));
      }
      static_cast<void>(near.close_write());
    });
    peers.go([&] {
      const net::Conn far = listener.accept().value();
      const service::Shutdown never;
      cache::Client client(far, never);
      try {
        for (;;) serve(client);
      } catch (const cache::ProtocolError&) {
        client.flush();
      } catch (const cache::Disconnected&) {
        return;  // The input has ended.
      }
    });
    std::array<char, 4096> buffer;
    while (const size_t count = near.read(buffer).value_or(0)) replies.append(buffer.data(), count);
  });
  return replies;
}

std::vector<Request> requests_in(std::initializer_list<std::string_view> pieces) {
  std::vector<Request> requests;
  converse(pieces, [&](cache::Client& client) {
    const cache::Words words = client.read_request();
    requests.emplace_back(words.begin(), words.end());
  });
  return requests;
}

std::string encoded(const std::vector<Request>& requests) {
  std::string text;
  for (const Request& request : requests) {
    text += '*' + std::to_string(request.size()) + "\r\n";
    for (const std::string& word : request) text += '$' + std::to_string(word.size()) + "\r\n" + word + "\r\n";
  }
  return text;
}

void check_protocol(std::string_view input) {
  const std::vector<Request> requests = requests_in({input});
  const size_t cut = std::hash<std::string_view>()(input) % (input.size() + 1);
  require(requests_in({input.substr(0, cut / 2), input.substr(cut / 2, cut - cut / 2), input.substr(cut)}) == requests,
          "it does not matter how the bytes arrive");
  require(requests_in({encoded(requests)}) == requests, "requests read back as encoded");
}

void skip_reply(std::string_view& replies) {
  const std::string_view line = replies.substr(0, replies.find_first_of("\r\n"));
  require(replies.substr(line.size()).starts_with("\r\n") && line.find_first_of("+-:$*") == 0, "a reply has a head");
  replies.remove_prefix(line.size() + 2);
  int64_t count = 0;
  std::from_chars(line.begin() + 1, line.end(), count);
  if (line[0] == '$' && count >= 0) {
    require(replies.substr(count).starts_with("\r\n"), "a string is as long as it says");
    replies.remove_prefix(count + 2);
  }
  for (; line[0] == '*' && count > 0; --count) skip_reply(replies);
}

void check_commands(std::string_view input) {
  const Ptr<cache::Store> store = make<cache::Store>();
  size_t commands = 0;
  const std::string output = converse({input}, [&](cache::Client& client) {
    const cache::Words words = client.read_request();
    cache::execute(*store, client, words);
    commands += words.empty() ? 0 : 1;
  });
  std::string_view replies = output;
  for (; commands > 0; --commands) skip_reply(replies);
  require(replies.empty(), "each command has one reply");
}

Seeds seeds() {
  return {
      encoded({{"SET", "k", "a\r\nb", "EX", "10"}, {"GET", "k"}, {"TTL", "k"}, {}, {"ECHO", std::string(1500, 'x')}}),
      "set \"a \\\"b\\n\" 'c d' px 9223372036854775807 NX\r\n\n  get\t\"a \\\"b\\n\"\nexists a b\ndel a\n",
      "lpush l 1 2 3\nlrange l -9223372036854775808 9223372036854775807\nlpop l\nexpire l -1\ndbsize\nflushall\n",
      "incrby n 9223372036854775807\nincr n\ndecr n\nconfig get save\ninfo\ncommand\nping\nquit\nPOST / HTTP/1.1\n"};
}

const bool added =
    add({{"cache_protocol", check_protocol, seeds, 500}, {"cache_commands", check_commands, seeds, 500}});

}  // namespace
}  // namespace tern::fuzz
