#include <tern/tls.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "examples/gateway_peers.h"

namespace tern::example_test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using Then = FaultyUpstream::Then;

const std::string kGet = "GET /products/item-7 HTTP/1.1\r\nHost: test\r\n\r\n";
const std::string kHealth = "GET /health HTTP/1.1\r\nHost: test\r\n\r\n";
const std::string kPage = R"({"id":"item-7","name":"Item 7","price":100,"recent":[],"stock":6})"
                          "\n";
// So that no test depends on how fast the machine is. A later flag overrides an earlier one.
const std::string kPatient = " --deadline 60000 --timeout 60000 ";

class Gateway : public testing::Test {
 protected:
  struct Shop {
    Shop(const Certificates& files, const std::string& name, const std::string& flags)
        : log(files.path(name + ".log")),
          server(SHOP_PROGRAM, files.enter(),
                 "--inventory 127.0.0.1:0 --timeout 60000 --delay 1 --cert " + name + ".pem --key " + name + ".key " +
                     flags + " 2>" + name + ".log") {}

    std::string logged() const { return shell("cat '" + log + "'").output; }
    std::string catalog() const { return "https://127.0.0.1:" + std::to_string(server.port()); }
    std::string inventory() const {
      return "https://127.0.0.1:" + std::to_string(number_after(logged(), "inventory on 127.0.0.1:"));
    }

    std::string log;
    Server server;
  };

  void start(const std::string& flags = "", const std::string& shop_flags = "") {
    gateway.reset();
    if (!shop) shop.emplace(files, "good", shop_flags);
    gateway.emplace(GATEWAY_PROGRAM, files.enter(),
                    "--cert good.pem --key good.key --upstream-ca trusted.pem --catalog " + shop->catalog() +
                        " --inventory " + shop->inventory() + kPatient + flags + " 2>gateway.log");
  }

  std::string address() const { return "127.0.0.1:" + std::to_string(gateway->port()); }
  Finished run(const std::string& command) const { return shell(files.enter() + " && " + command); }
  std::string logged() const { return run("cat gateway.log").output; }
  Finished curl(const std::string& path, const std::string& flags = "") const {
    return run("curl -q --noproxy '*' -sS --cacert good.pem " + flags + " 'https://" + address() + path + "'");
  }

  tls::Stream connect() const { return *tls::dial(address(), client); }
  tls::Stream send(const std::string& bytes) const {
    tls::Stream stream = connect();
    EXPECT_TRUE(stream.write(bytes));
    return stream;
  }
  std::string ask(const std::string& request) const { return read_until(send(request), "}\n"); }

  int64_t goroutines() const { return number_after(ask(kHealth), "\"goroutines\":"); }
  int64_t descriptors() const {
    return std::distance(std::filesystem::directory_iterator("/proc/" + std::to_string(gateway->pid()) + "/fd"), {});
  }

  // The first time may open what is then kept, such as an upstream's connection. A leak would grow with each further
  // time, so it cannot hide in the few that come and go.
  void expect_no_leak(const std::function<void()>& misbehave) const {
    constexpr int kTimes = 10;
    constexpr int kComeAndGo = 6;
    misbehave();
    const int64_t most_descriptors = descriptors() + kComeAndGo;
    const int64_t most_goroutines = goroutines() + 1;
    for (int i = 0; i < kTimes; ++i) misbehave();
    EXPECT_TRUE(eventually([&] { return descriptors() <= most_descriptors; })) << descriptors();
    EXPECT_TRUE(eventually([&] { return goroutines() <= most_goroutines; })) << goroutines();
  }

  void expect_failure(const std::string& flags, const std::string& status, const std::string& cause) {
    SCOPED_TRACE(flags);
    start(flags);
    expect_no_leak([&] { EXPECT_THAT(ask(kGet), StartsWith("HTTP/1.1 " + status)); });
    EXPECT_THAT(logged(), ContainsRegex("Z [0-9a-f]{16} " + cause));
  }

  const Certificates files;
  tls::Config client = *tls::client_config({.roots_file = files.path("good.pem")});
  std::optional<Shop> shop;
  std::optional<Server> gateway;
};

TEST_F(Gateway, CurlGetsBothUpstreamsAnswersAndKeepsASession) {
  start();
  EXPECT_EQ(curl("/products/item-7?x=1", "-c jar").output, kPage);
  EXPECT_THAT(run("cat jar").output, ContainsRegex("#HttpOnly_.*TRUE\t0\tsession\t[0-9a-f]{32}\n"));
  EXPECT_THAT(curl("/products/item-8", "-b jar -i").output,
              AllOf(HasSubstr(R"(["item-7"])"), Not(HasSubstr("Set-Cookie"))));
  EXPECT_THAT(curl("/products/item-9", "-b \"mysession=1; session=$(awk '/session/ {print $7}' jar); z=2\"").output,
              HasSubstr(R"(["item-7","item-8"])"));
  EXPECT_THAT(curl("/products/item-7", "-i -b session=mine").output,
              AllOf(ContainsRegex("session=[0-9a-f]{32};"), EndsWith(kPage)));
  for (const char* path : {"/", "/products/", "/products/none", "/products/item-7/..%2f", "/products/item-7%0d%0a"}) {
    EXPECT_EQ(curl(path).output, "{\"error\":\"Not Found\"}\n") << path;
  }
  EXPECT_THAT(curl("/products/item-7", "-i -d x").output, AllOf(HasSubstr(" 405 "), HasSubstr("Allow: GET, HEAD")));
}

TEST_F(Gateway, TheRequestsIdIsInItsLogLineItsReplyAndBothUpstreamCalls) {
  start();
  const std::string reply = ask("GET /products/item-7?\xc2\x9b HTTP/1.1\r\nX-Request-Id: mine\r\n\r\n");
  const std::string id = reply.substr(reply.find("X-Request-Id: ") + 14, 16);
  EXPECT_THAT(logged(), ContainsRegex("Z " + id + " GET /products/item-7\\?\\?\\? 200 [0-9]+ ms\n"));
  EXPECT_THAT(shop->logged(), AllOf(HasSubstr("catalog for " + id), HasSubstr("inventory for " + id)));
  EXPECT_THAT(ask(kGet), Not(HasSubstr(id)));
}

TEST_F(Gateway, OpensslPipelinesRequestsOverBothVersionsOfTls) {
  start();
  for (const std::string version : {"-tls1_2", "-tls1_3"}) {
    const Finished finished =
        run(R"(printf 'HEAD /products/item-7 HTTP/1.1\r\n\r\nGET /products/item-7 HTTP/1.0\r\n\r\n' | )"
            "openssl s_client -quiet -verify_return_error -CAfile good.pem -connect " +
            address() + " " + version);
    EXPECT_EQ(finished.status, 0) << finished.output;
    EXPECT_THAT(
        finished.output,
        AllOf(HasSubstr("Content-Length: " + std::to_string(kPage.size()) + "\r\n\r\nHTTP/1.0 200"), EndsWith(kPage)));
  }
}

TEST_F(Gateway, GrpcurlGetsTheSameStockFromTheInventory) {
  const std::string tools = "PATH=${XDG_CACHE_HOME:-$HOME/.cache}/tern/peers/bin:$PATH; ";  // Of ./dev test.
  if (shell(tools + "command -v grpcurl").status != 0) GTEST_SKIP() << "grpcurl is not installed";
  start();
  const Finished finished = run(tools +
                                "grpcurl -cacert good.pem -import-path '" GATEWAY_DIRECTORY
                                "' -proto inventory.proto"
                                R"( -d '{"product": "item-100"}' )" +
                                shop->inventory().substr(8) + " shop.Inventory/GetStock");
  EXPECT_THAT(finished.output, HasSubstr(R"("count": "8")"));
  EXPECT_THAT(curl("/products/item-100").output, HasSubstr(R"("stock":8)"));
}

TEST_F(Gateway, WrkIsServedWithoutAnErrorOrALeak) {
  start();
  const int64_t before = goroutines();
  int64_t served = 0;
  ASSERT_TRUE(eventually([&] {
    const std::string report = run("wrk -t1 -c50 -d1s --timeout 60s https://" + address() + "/products/item-7").output;
    EXPECT_THAT(report, Not(ContainsRegex("Non-2xx|Socket errors")));
    served += number_after(report.substr(report.rfind('\n', report.find(" requests in"))), "\n");
    return served >= 100;
  }));
  EXPECT_TRUE(eventually([&] { return goroutines() <= before + 1; }));
}

TEST_F(Gateway, WaitingRequestsTakeNoThreadsAndEndWithTheirUpstreams) {
  start("", "--delay 600000");
  const auto threads = [&] {
    return number_after(run("cat /proc/" + std::to_string(gateway->pid()) + "/status").output, "Threads:");
  };
  const int64_t before = threads();
  std::deque<tls::Stream> clients;
  for (int i = 0; i < 100; ++i) clients.push_back(send(kGet));
  ASSERT_TRUE(eventually([&] { return std::stoi(run("grep -c ' for ' good.log").output) == 200; }));
  // gRPC starts a few threads of its own, and Tern one for each processor.
  EXPECT_TRUE(eventually([&] { return threads() < before + 30 + std::thread::hardware_concurrency(); }));
  shop->server.kill();
  for (const tls::Stream& stream : clients) EXPECT_THAT(read_until(stream, "}\n"), StartsWith("HTTP/1.1 502"));
}

TEST_F(Gateway, AnUpstreamThatStallsGivesA504) {
  const FaultyUpstream silent("", Then::stalls);
  expect_failure("--deadline 20 --catalog " + silent.url(), "504", "(catalog|inventory): ");
  expect_failure("--deadline 20 --inventory " + silent.url(), "504", "(catalog|inventory): ");
  const FaultyUpstream halfway("HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{", Then::stalls);
  expect_failure("--deadline 20 --catalog " + halfway.url(), "504", "(catalog|inventory): ");
}

TEST_F(Gateway, AnUpstreamThatResetsGivesA502) {
  const FaultyUpstream resetting("", Then::resets);
  expect_failure("--catalog " + resetting.url(), "502", "catalog: ");
  expect_failure("--inventory " + resetting.url(), "502", "inventory: ");
}

TEST_F(Gateway, AnUpstreamThatSendsGarbageGivesA502) {
  const FaultyUpstream noisy(std::string(100, '\xfe') + "\r\n\r\n", Then::stalls);
  expect_failure("--catalog " + noisy.url(), "502", "catalog: ");
  expect_failure("--inventory " + noisy.url(), "502", "inventory: ");
  const auto reply = [](const std::string& status, const std::string& body) {
    return "HTTP/1.1 " + status + "\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
  };
  for (const auto& [bytes, cause] : {std::pair{reply("500 Oops", ""), "status 500"},
                                     {reply("200 OK", std::string(20'000, '[')), ".*parse error"},
                                     {reply("200 OK", R"({"name":1,"price":1})"), ".*must be string"},
                                     {reply("200 OK", std::string(100'000, ' ')), ".*size exceeded"}}) {
    const FaultyUpstream wrong(bytes, Then::stalls);
    expect_failure("--catalog " + wrong.url(), "502", std::string("catalog: ") + cause);
  }
}

TEST_F(Gateway, AnUpstreamWithABadCertificateGivesA502AndIsToldNothing) {
  for (const char* name : {"unknown", "misnamed"}) {
    const Shop impostor(files, name, "");
    expect_failure("--catalog " + impostor.catalog(), "502", "catalog: .*certificate");
    expect_failure("--inventory " + impostor.inventory(), "502", "inventory: ");
    EXPECT_THAT(impostor.logged(), Not(ContainsRegex("(catalog|inventory) for ")));
  }
}

TEST_F(Gateway, ClientsThatStallAreDropped) {
  start("--timeout 1000");
  // Not all descriptors, since the runtime may still be opening its own.
  const auto sockets = [&] {
    return run("ls -l /proc/" + std::to_string(gateway->pid()) + "/fd | grep socket:").output;
  };
  const auto count = [](const std::string& lines) { return std::ranges::count(lines, '\n'); };
  const auto sockets_before = count(sockets());
  // Should the machine hold a handshake up for the whole timeout, that drops the client too.
  const auto stall = [&](const std::string& bytes) {
    tls::Stream stream = tls::dial(address(), client).value_or({});
    (void)stream.write(bytes);
    return stream;
  };
  const net::Conn silent = *net::dial(address());
  const net::Conn halfway = *net::dial(address());
  (void)halfway.write("\x16\x03\x01");
  const tls::Stream streams[] = {stall(""), stall(kHealth), stall("GET /hea")};
  WaitGroup group;
  group.go([&] {
    const tls::Stream trickling = stall("GET /");
    EXPECT_TRUE(eventually([&] { return !trickling.write("x"); }));
  });
  group.go([&] {
    const tls::Stream deaf = stall("");
    deaf.set_write_deadline(Clock::now() + std::chrono::minutes(2));
    Result<size_t> sent = 0;
    while (sent) sent = deaf.write(kHealth);
    EXPECT_NE(sent.error(), Error::deadline_exceeded);
  });
  group.wait();
  // The gateway lets go while the clients still hold their ends.
  EXPECT_TRUE(eventually([&] { return count(sockets()) <= sockets_before; })) << sockets();
  EXPECT_EQ(read_until(silent), "");
  // The main one, and the one that answers.
  EXPECT_TRUE(eventually([&] { return read_until(stall(kHealth), "}\n").ends_with("{\"goroutines\":2}\n"); }));
  EXPECT_THAT(logged(), HasSubstr("no handshake with 127.0.0.1:"));
}

TEST_F(Gateway, ClientsThatResetLeakNothing) {
  start();
  expect_no_leak([&] {
    reset_on_close(*net::dial(address()));
    for (const std::string& bytes : {std::string(), std::string("GET /pro"), kGet}) {
      const tls::Stream stream = send(bytes);
      reset_on_close(stream.conn());
      stream.conn().close();
    }
    EXPECT_THAT(ask(kHealth), StartsWith("HTTP/1.1 200"));
  });
  EXPECT_THAT(ask(kGet), EndsWith(kPage));
}

TEST_F(Gateway, ClientsThatSendGarbageGetAnError) {
  start();
  expect_no_leak([&] {
    const net::Conn plain = *net::dial(address());
    (void)plain.write(kGet);
    EXPECT_THAT(read_until(plain), Not(HasSubstr("HTTP")));
    const tls::Stream corrupted = connect();
    (void)corrupted.conn().write("\x17\x03\x03\x01\x01" + std::string(257, 'x'));
    EXPECT_EQ(read_until(corrupted), "");
    const std::pair<std::string, std::string> cases[] = {
        {"\x01\x02 nonsense\r\n\r\n", "400"},
        {"GET / HTTP/1.1\r\nCookie: " + std::string(20'000, 'x') + "\r\n\r\n", "431"},
        {"POST /health HTTP/1.1\r\nContent-Length: 10000000\r\n\r\n", "413"},
        {"POST /health HTTP/1.1\r\nContent-Length: 10000000\r\n\r\nxx", "413"}};
    for (const auto& [request, status] : cases)
      EXPECT_THAT(read_until(send(request)), StartsWith("HTTP/1.1 " + status));
  });
}

TEST_F(Gateway, AClientWithABadCertificateOrNoneIsRefused) {
  start("--client-ca good.pem");
  EXPECT_EQ(curl("/products/item-7", "--cert good.pem --key good.key").output, kPage);
  const auto config = [&](const std::string& name) {
    return *tls::client_config({files.path("good.pem"), files.path(name + ".pem"), files.path(name + ".key")});
  };
  const tls::Config refused[] = {std::exchange(client, config("good")), config("unknown")};
  expect_no_leak([&] {
    for (const tls::Config& config : refused) {
      const tls::Stream stream = tls::dial(address(), config).value_or({});
      (void)stream.write(kGet);
      EXPECT_EQ(read_until(stream), "");
    }
  });
  EXPECT_THAT(logged(), ContainsRegex("no handshake with .*certificate"));
}

TEST_F(Gateway, SigtermClosesIdleClientsAndFinishesARequestUnderWay) {
  start();
  const tls::Stream idle = connect();
  const tls::Stream busy = send(kHealth + kGet.substr(0, 20));
  read_until(busy, "}\n");
  gateway->terminate();
  EXPECT_EQ(read_until(idle), "");
  EXPECT_TRUE(busy.write(kGet.substr(20)));
  EXPECT_THAT(read_until(busy), AllOf(HasSubstr("Connection: close\r\n"), EndsWith(kPage)));
}

TEST_F(Gateway, ABadCommandLineIsExplained) {
  const std::string program = "'" GATEWAY_PROGRAM "' --listen 127.0.0.1:0 --cert good.pem --key good.key ";
  for (const auto& [flags, cause] : {std::pair{"--cert none.pem", "none.pem"},
                                     {"--key unknown.key", "mismatch"},
                                     {"--upstream-ca none.pem", "cannot read 'none.pem'"},
                                     {"--catalog ftp://127.0.0.1:1", "not an http or https URL"},
                                     {"--inventory 127.0.0.1:1", "not an http or https URL"}}) {
    const Finished finished = run("timeout 60 " + program + flags);
    EXPECT_EQ(finished.status, 1) << flags;
    EXPECT_THAT(finished.output, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace tern::example_test
