#include <deque>
#include <utility>

#include "examples/server.h"

namespace tern::example_test {
namespace {

constexpr std::string_view kHello = "\r\n\r\nHello, world!\n";
const std::string kGet = "GET / HTTP/1.1\r\nHost: test\r\n\r\n";
const std::string kPost = "POST /echo HTTP/1.1\r\nHost: test\r\n";

class Http : public testing::Test {
 protected:
  Server server{HTTP_PROGRAM};
};

TEST_F(Http, CurlGetsAndPostsOverOneConnection) {
  const std::string url = " --noproxy '*' -sS -w ' %{num_connects}' http://127.0.0.1:" + std::to_string(server.port());
  EXPECT_EQ(shell("curl" + url + "/?a=b --next -d text" + url + "/echo").output, "Hello, world!\n 1text 0");
}

TEST_F(Http, AnswersPipelinedRequestsInOrder) {
  const std::string replies = Peer(server)
                                  .send("HEAD / HTTP/1.1\r\n\r\nGET /none HTTP/1.1\r\n\r\nPUT / HTTP/1.1\r\n\r\n" +
                                        kPost + "Content-Length: 2\r\nConnection: close\r\n\r\nhi" + kGet)
                                  .read();
  EXPECT_THAT(replies, testing::MatchesRegex("HTTP/1.1 200 OK\r\nDate: [^\r]* GMT\r\n.*Content-Length: 14\r\n\r\n"
                                             "HTTP/1.1 404 .*HTTP/1.1 405 .*Allow: GET, HEAD\r\n.*"
                                             "HTTP/1.1 200 .*Connection: close\r\n\r\nhi"));
}

TEST_F(Http, ReadsAChunkedBodyThatArrivesInPieces) {
  Peer peer(server);
  peer.send_slowly(kPost + "Empty:\r\nexpect: 100-Continue\r\nTransfer-Encoding: chunked\r\n\r\n");
  EXPECT_EQ(peer.read("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  EXPECT_THAT(peer.send_slowly("2\r\nab\r\n1\r\nc\r\n0\r\n\r\n").read("abc"), EndsWith("Length: 3\r\n\r\nabc"));
  EXPECT_THAT(peer.send(kGet).read(kHello), StartsWith("HTTP/1.1 200"));
}

TEST_F(Http, KeepsAnHttp10ConnectionOnlyIfAsked) {
  Peer peer(server);
  EXPECT_THAT(peer.send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").read(kHello), HasSubstr(": keep-alive"));
  EXPECT_THAT(peer.send("GET / HTTP/1.0\r\n\r\n").read(), EndsWith(std::string(kHello)));
}

TEST_F(Http, RefusesMalformedAndOversizedRequestsAndServesOthers) {
  const std::string largest(1 << 20, 'x');
  const std::pair<std::string, std::string> cases[] = {
      {"\x16\x03\x01 nonsense\r\n\r\n", "400"},
      {kPost + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", "400"},
      {kPost + "Content-Length: 1048577\r\n\r\n", "413"},
      {kPost + "Transfer-Encoding: chunked\r\n\r\n200000\r\n" + largest + largest, "413"},
      {"GET /" + std::string(9000, 'x') + " HTTP/1.1\r\n\r\n", "414"},
      {kPost + "Cookie: " + std::string(100000, 'x') + "\r\n\r\n", "431"},
      {"GET / HTTP/3.0\r\n\r\n", "505"},
  };
  Peer bystander(server);
  for (const auto& [request, status] : cases) {
    EXPECT_THAT(Peer(server).send(request).read(), StartsWith("HTTP/1.1 " + status));
    EXPECT_THAT(bystander.send(kGet).read(kHello), StartsWith("HTTP/1.1 200"));
  }
  EXPECT_TRUE(bystander.send(kPost + "Content-Length: 1048576\r\nConnection: close\r\n\r\n" + largest)
                  .read()
                  .ends_with("\r\n\r\n" + largest));
}

TEST_F(Http, StalledClientsLoseTheirShareToOneThatIsNot) {
  const std::string body(1 << 20, 'x');
  const std::string request = kPost + "Content-Length: 1048576\r\nConnection: close\r\n\r\n" + body;
  const auto start = std::chrono::steady_clock::now();
  std::deque<Peer> stalled;
  const std::string_view unfinished(request.begin(), request.end() - 1);
  for (int i = 0; i < 64; ++i) stalled.emplace_back(server).send(unfinished);
  std::this_thread::sleep_for(std::chrono::seconds(1));  // Until the server has read them, there is room anyway.
  EXPECT_TRUE(eventually([&] { return Peer(server).send(request).read().ends_with(body); }));
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(45));  // Their own limit is 60.
}

TEST_F(Http, SigtermClosesIdleClientsAndFinishesARequestUnderWay) {
  Peer idle(server);
  Peer busy(server);
  idle.send(kGet).read(kHello);
  busy.send(kPost + "Content-Length: 4\r\nExpect: 100-continue\r\n\r\n").read("\r\n\r\n");
  server.terminate();
  EXPECT_EQ(idle.read(), "");
  EXPECT_THAT(busy.send("last").read(), EndsWith("Connection: close\r\n\r\nlast"));
}

TEST_F(Http, AStalledRequestDelaysTheStopOnlyForTheGracePeriod) {
  Peer stalled(server);
  stalled.send(kGet + "GET /").read(kHello);
  const auto start = std::chrono::steady_clock::now();
  server.terminate();
  EXPECT_EQ(stalled.read(), "");
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(45));  // The request's own limit is 60.
}

}  // namespace
}  // namespace tern::example_test
