// Boost.Beast on a Conn and on a TLS stream. It is slow to compile, so all of it is here.
#include "tern/beast.h"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "adapters/tls/support.h"

namespace tern::test {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
namespace websocket = beast::websocket;

using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;
using Beast = TlsFixture;

template <typename Stream>
using WebSocket = websocket::stream<Stream, false>;  // Without compression, which takes longest to compile.

static_assert(beast::is_sync_stream<net::Conn>::value);
static_assert(beast::is_sync_stream<const tls::Stream>::value);

template <typename Stream>
beast::error_code read_request(Stream& stream) {
  beast::flat_buffer buffer;
  Request request;
  beast::error_code error;
  http::read(stream, buffer, request, error);
  return error;
}

template <typename Stream>
void expect_http(Stream& client, Stream& server) {
  WaitGroup group;
  group.go([&] {
    beast::flat_buffer buffer;
    beast::error_code error;
    for (Request request; http::read(server, buffer, request, error), !error; request = {}) {
      Response response(http::status::ok, 11, std::string(request.target()) + request.body());
      response.chunked(true);
      http::write(server, response);
    }
    EXPECT_EQ(error, http::error::end_of_stream);
  });
  beast::flat_buffer buffer;
  for (const size_t size : {0, 1, 16'300, 16'384, 300'000}) {
    Request request(http::verb::post, "/echo", 11, std::string(size, 'x'));
    request.prepare_payload();
    http::write(client, request);
    Response response;
    http::read(client, buffer, response);
    EXPECT_TRUE(response.body() == "/echo" + request.body()) << size;
  }
  client.close();
}

TEST_F(Beast, HttpKeepsAConnectionAlive) {
  on_both([&] {
    Pair pair;
    expect_http(pair.client, pair.server);
    Ends ends = connect();
    expect_http(*ends.client, *ends.server);
  });
}

TEST_F(Beast, ASmallMessageTakesOneRecord) {
  Ends ends = connect();
  Request request(http::verb::post, "/", 11, "body");
  request.set("a", "b");
  request.prepare_payload();
  http::write(*ends.client, request);
  EXPECT_EQ(*read_once(*ends.server), "POST / HTTP/1.1\r\na: b\r\nContent-Length: 4\r\n\r\nbody");
}

TEST_F(Beast, APeerThatStallsResetsOrSendsGarbageGivesAnError) {
  Pair pair;
  EXPECT_TRUE(pair.client.write("GET / HT"));
  pair.server.set_deadline(Clock::now() + 3ms);
  EXPECT_EQ(read_request(pair.server), beast::error::timeout);
  EXPECT_EQ(net::from_beast(read_request(pair.server)), Error::deadline_exceeded);
  char byte[1];
  EXPECT_THROW(pair.server.read_some(boost::asio::buffer(byte)), beast::system_error);

  pair = Pair();
  EXPECT_TRUE(pair.client.write("\x01\x02 / HTTP/1.1\r\n\r\n"));
  EXPECT_EQ(read_request(pair.server), http::error::bad_method);
  reset(pair.client);
  const beast::error_code error = read_request(pair.server);
  EXPECT_EQ(error, boost::asio::error::connection_reset);
  EXPECT_EQ(net::from_beast(error), std::errc::connection_reset);
  pair.server.close();
  EXPECT_EQ(net::from_beast(read_request(pair.server)), Error::closed);
}

TEST_F(Beast, ABodyThatRunsToTheEndIsNotTakenFromATruncatedStream) {
  Ends ends = connect();
  EXPECT_TRUE(ends.server->write("HTTP/1.0 200 OK\r\n\r\nhalf of"));
  ends.server->conn().close();
  beast::flat_buffer buffer;
  Response response;
  beast::error_code error;
  http::read(*ends.client, buffer, response, error);
  EXPECT_EQ(net::from_beast(error), tls::Error::truncated);
  EXPECT_EQ(error.message(), make_error_code(tls::Error::truncated).message());
}

TEST_F(Beast, AStreamRefObeysItsContext) {
  const Ends ends = connect();
  const Context context = Context().with_cancel();
  net::StreamRef stream(*ends.server, context);
  WaitGroup group;
  group.go([&] { EXPECT_EQ(net::from_beast(read_request(stream)), Error::canceled); });
  await_status("IO wait");
  context.cancel();
}

template <typename Stream>
void shake_hands(WebSocket<Stream>& client, WebSocket<Stream>& server) {
  WaitGroup group;
  group.go([&] { server.accept(); });
  client.handshake("localhost", "/");
}

template <typename Stream>
void expect_websocket(Stream client_stream, Stream server_stream, bool client_closes) {
  WebSocket<Stream> client(std::move(client_stream));
  WebSocket<Stream> server(std::move(server_stream));
  shake_hands(client, server);
  WebSocket<Stream>& closer = client_closes ? client : server;
  WebSocket<Stream>& echo = client_closes ? server : client;
  WaitGroup group;
  group.go([&] {
    beast::error_code error;
    for (beast::flat_buffer buffer; echo.read(buffer, error), !error; buffer.clear()) echo.write(buffer.data());
    EXPECT_EQ(error, websocket::error::closed);
    EXPECT_EQ(echo.reason().code, websocket::close_code::going_away);
  });
  for (const size_t size : {0, 5, 200'000}) {
    beast::flat_buffer buffer;
    closer.write(boost::asio::buffer(std::string(size, 'x')));
    EXPECT_EQ(closer.read(buffer), size);
  }
  closer.close(websocket::close_code::going_away);
  group.wait();
  EXPECT_EQ(client.next_layer().local_address() + server.next_layer().local_address(), "");
}

TEST_F(Beast, AWebSocketEchoesAndEitherEndTearsItDown) {
  for (const bool client_closes : {true, false}) {
    Pair pair;
    expect_websocket(std::move(pair.client), std::move(pair.server), client_closes);
    Ends ends = connect();
    expect_websocket(std::move(*ends.client), std::move(*ends.server), client_closes);
  }
}

TEST_F(Beast, ATeardownThatThePeerNeverFinishesEndsAtTheDeadline) {
  Pair pair;
  pair.server.set_read_deadline(Clock::now() + 3ms);
  beast::error_code error;
  teardown(beast::role_type::server, pair.server, error);
  EXPECT_EQ(error, beast::error::timeout);
  EXPECT_EQ(pair.server.fd(), -1);
}

TEST_F(Beast, WithATurnOneGoroutineReadsAWebSocketWhileOthersWrite) {
  constexpr int kWriters = 3, kMessages = 50;
  const Ends ends = connect();
  Mutex turn;
  WebSocket<net::StreamRef<tls::Stream>> shared(*ends.server, Context(), turn);
  WebSocket<net::StreamRef<tls::Stream>> client(*ends.client, Context());
  WaitGroup group;
  turn.lock();
  shake_hands(client, shared);
  turn.unlock();
  group.go([&] {
    const std::lock_guard guard(turn);
    beast::flat_buffer buffer;
    beast::error_code error;
    shared.read(buffer, error);  // It answers the pings meanwhile.
    EXPECT_EQ(error, websocket::error::closed);
  });
  for (char letter = 'a'; letter < 'a' + kWriters; ++letter) {
    group.go([&, message = std::string(20'000, letter)] {
      for (int i = 0; i < kMessages; ++i) {
        const std::lock_guard guard(turn);
        shared.write(boost::asio::buffer(message));
      }
    });
  }
  for (int i = 0; i < kWriters * kMessages; ++i) {
    client.ping({});
    beast::flat_buffer buffer;
    client.read(buffer);
    const std::string_view message(static_cast<const char*>(buffer.data().data()), buffer.size());
    ASSERT_TRUE(message == std::string(20'000, message[0]));
  }
  client.close(websocket::close_code::normal);
}

}  // namespace
}  // namespace tern::test
