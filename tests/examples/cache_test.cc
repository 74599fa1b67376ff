#include <algorithm>
#include <deque>
#include <random>
#include <utility>

#include "examples/server.h"

namespace tern::example_test {
namespace {

class Cache : public testing::Test {
 protected:
  std::string tool(const std::string& name, const std::string& arguments) const {
    const Finished finished = shell(name + " -h 127.0.0.1 -p " + std::to_string(server.port()) + " " + arguments);
    EXPECT_EQ(finished.status, 0) << finished.output;
    return finished.output;
  }
  std::string cli(const std::string& arguments) const { return tool("redis-cli", arguments); }

  // The whole reply to inline commands, given one a line.
  std::string ask(const std::string& commands) const {
    const std::string reply = Peer(server).send(commands + "\nQUIT\n").read();
    EXPECT_THAT(reply, EndsWith("+OK\r\n"));
    return reply.substr(0, reply.size() - 5);
  }
  int64_t info(const std::string& field) const { return number_after(ask("INFO"), field + ":"); }

  Server server{CACHE_PROGRAM, "ulimit -Sn 64"};
};

TEST_F(Cache, RedisCliReadsBackWhatItWrote) {
  EXPECT_EQ(cli("ping"), "PONG\n");
  EXPECT_EQ(cli("set greeting 'héllo world' ex 100"), "OK\n");
  EXPECT_EQ(cli("get greeting"), "héllo world\n");
  EXPECT_EQ(cli("incr hits"), "1\n");
  EXPECT_EQ(cli("lpush list a b c"), "3\n");
  EXPECT_EQ(cli("lrange list 0 -1"), "c\nb\na\n");
  EXPECT_EQ(cli("del greeting list nothing"), "2\n");
  EXPECT_EQ(cli("--no-raw get greeting"), "(nil)\n");
  EXPECT_THAT(cli("--pipe <<END\nINCR hits\nINCR hits\nEND\n"), HasSubstr("errors: 0, replies: 2"));
}

TEST_F(Cache, RedisBenchmarkRunsWithMoreClientsThanTheSoftLimitAndLosesNothing) {
  const std::string output =
      tool("redis-benchmark", "-q -c 200 -n 4000 -P 4 -t ping,set,get,incr,lpush,lpop,lrange_100");
  EXPECT_THAT(output, HasSubstr("LRANGE_100"));
  EXPECT_THAT(output, Not(testing::ContainsRegex("ERR|Error|WARN")));
  // The last batches of a pipelined run may be sent and never counted, so the count is checked without one.
  tool("redis-cli", "flushall");
  tool("redis-benchmark", "-q -c 50 -n 5000 -t incr");
  EXPECT_EQ(cli("get counter:__rand_int__"), "5000\n");
}

TEST_F(Cache, CommandsAnswerAsRedisDoes) {
  EXPECT_EQ(ask("set k 1 XX\nset k 2 NX\nset k 3 nx\nget k"), "$-1\r\n+OK\r\n$-1\r\n$1\r\n2\r\n");
  EXPECT_EQ(ask("incrby k -5\ndecr k\nexists k k j\ndbsize"), ":-3\r\n:-4\r\n:2\r\n:1\r\n");
  EXPECT_EQ(ask("ttl j\nttl k\nexpire k 50\nset k 1\nttl k\nexpire k -1\nget k"),
            ":-2\r\n:-1\r\n:1\r\n+OK\r\n:-1\r\n:1\r\n$-1\r\n");
  EXPECT_THAT(ask("set t 1 EX 1000\nincr t\nttl t"), testing::ContainsRegex(":(1000|9[0-9][0-9])\r"));
  EXPECT_EQ(ask("lpush l a b c\nlrange l -2 99\nlrange l 2 1\nlrange l -9223372036854775808 0"),
            ":3\r\n*2\r\n" + bulk("b") + bulk("a") + "*0\r\n*1\r\n" + bulk("c"));
  EXPECT_EQ(ask("lpush m a\nlpop m\nexists m\nset l x\nget l"), ":1\r\n" + bulk("a") + ":0\r\n+OK\r\n" + bulk("x"));
  EXPECT_EQ(ask("\r\n  echo\t\"a \\\"b\\\"\\n\"  \r\necho 'c\\ d'\necho \"\""),
            bulk("a \"b\"\n") + bulk("c\\ d") + bulk(""));
}

TEST_F(Cache, AWrongCommandGetsAnErrorAndTheConnectionGoesOn) {
  ask("set text abc\nset top 9223372036854775807\nlpush list a");
  for (const auto& [command, error] : {std::pair{"\"fly\\r\\n\x1b\"", "unknown command 'fly\?\?\?'"},
                                       {"get", "wrong number"},
                                       {"incr text", "not a 64-bit integer"},
                                       {"incr top", "overflow"},
                                       {"get list", "WRONGTYPE"},
                                       {"incr list", "WRONGTYPE"},
                                       {"lpush text a", "WRONGTYPE"},
                                       {"set k v EX", "syntax"},
                                       {"set k v EX 0", "positive"},
                                       {"set k v EX 9223372036854775807", "100 years"}}) {
    EXPECT_THAT(ask(command), testing::AllOf(StartsWith("-"), HasSubstr(error)));
  }
  EXPECT_EQ(ask("dbsize"), ":3\r\n");
}

TEST_F(Cache, RequestsMayBeBinaryLargeSplitOrPipelined) {
  const std::string binary("a\r\n\0$", 5);
  Peer peer(server);
  EXPECT_EQ(peer.send_slowly("*2\r\n" + bulk("ECHO") + bulk(binary)).read("$\r\n"), bulk(binary));

  const std::string large = std::string(15 << 20, 'x') + "end";
  peer.send("*3\r\n" + bulk("SET") + bulk(binary) + bulk(large) + "*2\r\n" + bulk("GET") + bulk(binary));
  EXPECT_TRUE(peer.read("end\r\n") == "+OK\r\n" + bulk(large));

  std::string requests;
  std::string replies;
  for (int i = 1; i <= 5000; ++i) {
    requests += "*2\r\n" + bulk("INCR") + bulk("n");
    replies += ":" + std::to_string(i) + "\r\n";
  }
  EXPECT_EQ(peer.send(requests).read(":5000\r\n"), replies);
}

TEST_F(Cache, AMalformedOrOversizedRequestGetsAnErrorAndHarmsNobodyElse) {
  Peer bystander(server);
  const std::string half = bulk(std::string(9 << 20, 'x'));
  const std::string requests[] = {"*x\r\n",
                                  "*-1\r\n",
                                  "*99999999999999999999999\r\n",
                                  "*65537\r\n",
                                  "*1\r\n:1\r\n",
                                  "*1\r\n\r\n",
                                  "*1\r\n$-5\r\n",
                                  "*1\r\n$1\r\nabc\r\n",
                                  "*1\r\n$4294967297\r\n",
                                  "echo \"open\r\n",
                                  "POST / HTTP/1.1\r\nHost: x\r\n\r\nSET k v\r\n",
                                  std::string(100 << 10, 'x'),
                                  "*3\r\n" + bulk("SET") + half + half};
  for (const std::string& request : requests) {
    EXPECT_THAT(Peer(server).send("PING\r\n" + request).read(), StartsWith("+PONG\r\n-ERR Protocol error: "))
        << request.substr(0, 40);
    EXPECT_EQ(bystander.send("DBSIZE\r\n").read("\r\n"), ":0\r\n");
  }
}

TEST_F(Cache, LargeRequestsShareALimitThatSmallOnesIgnore) {
  const std::string start = "*2\r\n" + bulk("EXISTS") + "$10000000\r\n" + std::string(9 << 20, 'x');
  std::deque<Peer> peers;
  // The fifth is refused, unless the first has stalled for long enough to be dropped.
  ASSERT_TRUE(eventually([&] {
    peers.emplace_back(server).send(start);
    return std::ranges::any_of(peers, &Peer::has_input);
  }));
  EXPECT_THAT(std::ranges::find_if(peers, &Peer::has_input)->read(), HasSubstr("too many large requests"));
  EXPECT_EQ(ask("PING"), "+PONG\r\n");
  peers.clear();
  const std::string whole = start + std::string(10000000 - (9 << 20), 'x') + "\r\n";
  EXPECT_TRUE(eventually([&] { return Peer(server).send(whole).read("\r\n") == ":0\r\n"; }));
}

TEST_F(Cache, AClientThatNeverReadsHoldsUpNobodyElse) {
  Peer deaf(server);
  deaf.send("*3\r\n" + bulk("SET") + bulk("k") + bulk(std::string(1 << 20, 'x'))).read("\r\n");
  for (int i = 0; i < 200; ++i) deaf.send("GET k\r\n");
  EXPECT_EQ(ask("EXISTS k"), ":1\r\n");
}

TEST_F(Cache, ClientsThatNeverReadLoseTheirShareToOneThatDoes) {
  const std::string value = bulk(std::string(9 << 20, 'x'));
  std::deque<Peer> deaf;
  for (int i = 0; i < 4; ++i) deaf.emplace_back(server).send("*2\r\n" + bulk("ECHO") + value);
  const auto answered = [](const Peer& peer) { return peer.has_input() || peer.is_dropped(); };
  ASSERT_TRUE(eventually([&] { return std::ranges::all_of(deaf, answered); }));
  const std::string request = "*3\r\n" + bulk("SET") + bulk("k") + bulk(std::string(100 << 10, 'x'));
  EXPECT_TRUE(eventually([&] { return Peer(server).send(request).read("\r\n") == "+OK\r\n"; }));
}

TEST_F(Cache, UnreadRangesShareTheListAndStayAsTheyWere) {
  constexpr int kLength = 100'000;
  const auto element = [](int i) { return std::string(60, 'x') + std::to_string(i); };
  std::string requests;
  std::string range = "*" + std::to_string(kLength) + "\r\n";
  for (int i = 0; i < kLength; ++i) {
    requests += (i % 500 == 0 ? "\nLPUSH list " : " ") + element(i);
    range += bulk(element(kLength - 1 - i));
  }
  ask(requests);
  const int64_t before = info("used_memory");
  std::deque<Peer> deaf;
  for (int i = 0; i < 10; ++i) deaf.emplace_back(server).send("LRANGE list 0 -1\r\n");
  ASSERT_TRUE(eventually([&] { return std::ranges::all_of(deaf, &Peer::has_input); }));
  EXPECT_LT(info("used_memory") - before, 4'000'000);  // Ten copies would take 16 MB.

  std::string changes;
  for (int i = 0; i < 2000; ++i) changes += i < 1000 ? "LPOP list\n" : "LPUSH list new\n";
  ask(changes + "DEL list");
  EXPECT_TRUE(deaf.front().read(bulk(element(0))) == range);
}

TEST_F(Cache, ListsAgreeWithAModel) {
  std::mt19937 random(20);
  std::deque<std::string> model;
  std::string requests;
  std::string replies;
  for (int step = 0, next = 0; step < 300; ++step) {
    if (random() % 2 == 0) {
      requests += "LPUSH list";
      for (size_t count = random() % 700 + 1; count > 0; --count) {
        requests += " " + model.emplace_front(std::to_string(next++));
      }
      requests += "\n";
      replies += ":" + std::to_string(model.size()) + "\r\n";
    } else {
      for (size_t count = std::min<size_t>(random() % 700, model.size()); count > 0; --count) {
        requests += "LPOP list\n";
        replies += bulk(model.front());
        model.pop_front();
      }
    }
    const size_t first = random() % (model.size() + 1);
    const size_t last = first + random() % 600;
    const size_t end = std::min(last + 1, model.size());
    requests += "LRANGE list " + std::to_string(first) + " " + std::to_string(last) + "\n";
    replies += "*" + std::to_string(end - first) + "\r\n";
    for (size_t i = first; i < end; ++i) replies += bulk(model[i]);
    ASSERT_EQ(ask(std::exchange(requests, "")), std::exchange(replies, "")) << "step " << step;
  }
}

TEST_F(Cache, IntegersHaveOneSpellingAsInRedis) {
  for (const std::string text : {"007", "00", "-0", "-01", "+1", "' 1'", "'1 '", "''", "-", "1.0", "0x1", "1e2"}) {
    ask("set k " + text);
    for (const std::string& command : {std::string("incr k"), "incrby j " + text, "lrange l 0 " + text}) {
      EXPECT_THAT(ask(command), HasSubstr("not a 64-bit integer")) << command << " with " << text;
    }
  }
  EXPECT_EQ(ask("set k 0\nincrby k -10\nincrby k 0\nincrby j -9223372036854775808"),
            "+OK\r\n:-10\r\n:-10\r\n:-9223372036854775808\r\n");
}

TEST(CacheTimeout, DropsClientsThatDoNotReadOrThatTrickleALargeRequest) {
  const Server server(CACHE_PROGRAM, ":", "--timeout 1000");
  Peer idle(server);
  idle.send("PING\r\n").read("\r\n");
  Peer deaf(server);
  deaf.send("SET k " + std::string(10'000, 'x') + "\r\n");
  Peer trickling(server);
  trickling.send("*1\r\n$1000000\r\n" + std::string(100'000, 'x'));
  std::string requests;
  for (int i = 0; i < 1000; ++i) requests += "GET k\r\n";
  deaf.send(requests);
  EXPECT_TRUE(eventually([&] { return trickling.send("x").is_dropped(); }));
  EXPECT_TRUE(eventually([&] { return deaf.send("PING\r\n").is_dropped(); }));
  EXPECT_EQ(idle.send("PING\r\n").read("\r\n"), "+PONG\r\n");
}

TEST_F(Cache, ExpiredKeysAreFreedThoughNobodyAsksForThem) {
  const std::string value(20000, 'x');
  std::string requests;
  for (int i = 0; i < 1000; ++i) requests += "SET key" + std::to_string(i) + " " + value + " PX 300\n";
  ask(requests + "SET kept 1 EX 1000");
  EXPECT_TRUE(eventually([&] { return ask("DBSIZE") == ":1\r\n"; }));
  // Garbage brings on cycles.
  EXPECT_TRUE(eventually([&] {
    std::string churn;
    for (int i = 0; i < 200; ++i) churn += "SET churn " + value + "\n";
    ask(churn);
    return info("gc_cycles") > 0 && info("live_memory") < 8'000'000;
  }));
}

TEST_F(Cache, SigtermClosesIdleClientsAndFinishesARequestUnderWay) {
  Peer idle(server);
  Peer busy(server);
  EXPECT_EQ(idle.send("PING\r\n").read("\r\n"), "+PONG\r\n");
  EXPECT_EQ(busy.send("PING\r\nECHO la").read("\r\n"), "+PONG\r\n");
  server.terminate();
  EXPECT_EQ(idle.read(), "");
  EXPECT_EQ(busy.send("st\r\n").read(), bulk("last"));
}

TEST_F(Cache, ABadCommandLineIsExplained) {
  const std::string program = "'" CACHE_PROGRAM "'";
  const Finished taken = shell(program + " --listen=127.0.0.1:" + std::to_string(server.port()));
  EXPECT_EQ(taken.status, 1);
  EXPECT_THAT(taken.output, HasSubstr("already in use"));
  EXPECT_EQ(shell(program + " --port 1").status, 2);
  EXPECT_THAT(shell(program + " --timeout 5s").output, HasSubstr("--timeout takes a positive number"));
  EXPECT_THAT(shell(program + " --help").output, HasSubstr("--listen HOST:PORT"));
}

}  // namespace
}  // namespace tern::example_test
