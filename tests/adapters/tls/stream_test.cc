// A stream after its handshake.
#include <malloc.h>
#include <openssl/ssl.h>
#include <sys/ioctl.h>

#include <deque>
#include <random>

#include "adapters/tls/support.h"

namespace tern::test {
namespace {

using net::Io;
using testing::HasSubstr;
using TlsStream = TlsFixture;

std::string local_address() { return "unix:@tern-tls-test-" + std::to_string(getpid()); }

// Its buffers are small, so that writes often wait.
Pair narrow_pair() {
  Pair pair(local_address());
  const int size = 4096;
  for (const int fd : {pair.client.fd(), pair.server.fd()}) setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
  return pair;
}

std::string random_text(size_t size, unsigned seed) {
  std::string text(size, 0);
  std::ranges::generate(text, std::minstd_rand(seed));
  return text;
}

TEST_F(TlsStream, BothEndsReadAndWriteAtOnceInPiecesOfAnySize) {
  const std::string text = random_text(1'000'000, 1);
  for (const int version : {TLS1_2_VERSION, TLS1_3_VERSION}) {
    SSL_CTX_set_max_proto_version(pki.client, version);
    const Ends ends(pki.client, pki.server, "localhost", narrow_pair());
    ASSERT_EQ(SSL_version(ends.client->native_handle()), version);
    WaitGroup group;
    for (const tls::Stream* stream : {&*ends.client, &*ends.server}) {
      group.go([&, stream] {
        std::minstd_rand random(2);
        for (std::string_view rest = text; !rest.empty();) {
          rest.remove_prefix(*stream->write(rest.substr(0, random() % (1U << random() % 17))));
        }
        EXPECT_TRUE(stream->close_write());
      });
      group.go([&, stream] {
        std::minstd_rand random(3);
        std::string got;
        std::vector<char> buffer(1 << 16);
        while (const size_t size = *stream->read(std::span(buffer).first(1 + random() % (1U << random() % 17)))) {
          got.append(buffer.data(), size);
        }
        EXPECT_TRUE(got == text);
      });
    }
  }
}

TEST_F(TlsStream, ConcurrentWritesDoNotMixAndOneThatWaitsCanBeCancelled) {
  constexpr size_t kSize = 100'000;
  const Ends ends(pki.client, pki.server, "localhost", narrow_pair());
  WaitGroup group;
  group.go([&] {
    WaitGroup writers;
    for (char letter = 'a'; letter < 'e'; ++letter) {
      writers.go([&, letter] { EXPECT_TRUE(ends.client->write(std::string(kSize, letter))); });
    }
    writers.wait();
    ends.client->close();
  });
  await_status("IO wait");
  EXPECT_EQ(ends.client->write("y", Context().with_timeout(2ms)).error(), Error::deadline_exceeded);
  const std::string text = read_all(*ends.server);
  ASSERT_EQ(text.size(), 4 * kSize);
  for (size_t at = 0; at < text.size(); at += kSize) EXPECT_GE(text.find_first_not_of(text[at], at), at + kSize);
}

TEST_F(TlsStream, TellsTruncationFromACleanClose) {
  on_both([&] {
    for (const bool is_clean : {true, false}) {
      Ends ends = connect();
      EXPECT_TRUE(ends.server->write("last"));
      if (!is_clean) ends.server->conn().close();
      *ends.server = {};
      EXPECT_EQ(*read_once(*ends.client), "last");
      for (int again = 0; again < 2; ++again) {
        const Result<std::string> end = read_once(*ends.client);
        EXPECT_EQ(end.error(), is_clean ? std::error_code() : tls::Error::truncated);
        EXPECT_EQ(end.value_or(""), "");
      }
    }
  });
  SSL_CTX_set_options(pki.client, SSL_OP_IGNORE_UNEXPECTED_EOF);
  const Ends ends = connect();
  ends.server->conn().close();
  EXPECT_EQ(*read_once(*ends.client), "");
}

TEST_F(TlsStream, ReadingGoesOnAfterCloseWrite) {
  const Ends ends = connect();
  EXPECT_TRUE(ends.client->close_write());
  EXPECT_TRUE(ends.client->close_write());
  EXPECT_EQ(ends.client->write("x").error(), std::errc::broken_pipe);
  EXPECT_EQ(read_all(*ends.server), "");
  EXPECT_TRUE(ends.server->write("reply"));
  ends.server->close();
  EXPECT_EQ(read_all(*ends.client), "reply");
}

TEST_F(TlsStream, CloseWaitsForRoomForItsAlert) {
  const Ends ends(pki.client, pki.server, "localhost", narrow_pair());
  // Each write is one packet, and the socket takes packets until it is over its size.
  int size = 0;
  int queued = 0;
  socklen_t length = sizeof size;
  const int fd = ends.server->conn().fd();
  ASSERT_EQ(getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, &length), 0);
  std::string sent;
  for (; ioctl(fd, TIOCOUTQ, &queued) == 0 && queued < size; sent += 'x') ASSERT_TRUE(ends.server->write("x"));
  WaitGroup group;
  group.go([&] { ends.server->close(); });
  await_status("IO wait");
  EXPECT_EQ(read_all(*ends.client), sent);
}

TEST_F(TlsStream, AWriteThatGaveUpDoesNotEndCleanly) {
  const Ends ends(pki.client, pki.server, "localhost", narrow_pair());
  ends.server->set_write_deadline(Clock::now() + 5ms);
  EXPECT_EQ(ends.server->write(std::string(1'000'000, 'x')).error(), Error::deadline_exceeded);
  ends.server->close();
  Result<std::string> piece = std::string("x");
  while (piece && !piece->empty()) piece = read_once(*ends.client);
  EXPECT_EQ(piece.error(), tls::Error::truncated);
}

TEST_F(TlsStream, StaysUsableAfterADeadline) {
  const Ends ends(pki.client, pki.server, "localhost", narrow_pair());
  WaitGroup group;
  group.go([&] { EXPECT_EQ(ends.client->write(std::string(1'000'000, 'x')).error(), Error::deadline_exceeded); });
  await_status("IO wait");
  ends.client->set_deadline(Clock::now());
  group.wait();
  EXPECT_EQ(read_once(*ends.client).error(), Error::deadline_exceeded);
  EXPECT_EQ(ends.client->wait(Io::read).error(), Error::deadline_exceeded);
  ends.client->set_deadline(std::nullopt);
  group.go([&] {
    EXPECT_TRUE(ends.client->write("end") && ends.client->close_write());
    EXPECT_EQ(*read_once(*ends.client), "thanks");
  });
  const std::string text = read_all(*ends.server);
  EXPECT_EQ(text.substr(text.find_first_not_of('x')), "end");
  EXPECT_TRUE(ends.server->write("thanks"));
}

TEST_F(TlsStream, AStalledPeersCallsEndAtCancellationCloseOrADeadline) {
  for (const Error error : {Error::canceled, Error::closed, Error::deadline_exceeded}) {
    const Ends ends(pki.client, pki.server, "localhost", narrow_pair());
    const Context context = Context().with_cancel();
    WaitGroup group;
    group.go([&] { EXPECT_EQ(read_once(*ends.client, context).error(), error); });
    group.go([&] { EXPECT_EQ(ends.client->write(std::string(1'000'000, 'x'), context).error(), error); });
    await_status("IO wait", 2);
    if (error == Error::canceled) context.cancel();
    if (error == Error::closed) ends.client->close();
    if (error == Error::deadline_exceeded) ends.client->set_deadline(Clock::now());
  }
  const tls::Stream empty;
  EXPECT_EQ(read_once(empty).error(), Error::closed);
  EXPECT_EQ(empty.write("x").error(), Error::closed);
  EXPECT_EQ(empty.wait(Io::read).error(), Error::closed);
  EXPECT_EQ(empty.alpn() + empty.server_name() + empty.remote_address(), "");
}

TEST_F(TlsStream, AResetGivesErrorsAndNoSignal) {
  on_both([&] {
    const Ends ends = connect();
    reset(ends.server->conn());
    EXPECT_EQ(read_once(*ends.client).error(), std::errc::connection_reset);
    EXPECT_EQ(ends.client->write("x").error(), std::errc::broken_pipe);
  });
}

TEST_F(TlsStream, GarbageEndsBothDirectionsAndThePeerIsTold) {
  const Ends ends = connect();
  EXPECT_TRUE(ends.server->conn().write(std::string("\x17\x03\x03\x00\x20", 5) + random_text(32, 1)));
  const std::error_code error = read_once(*ends.client).error();
  EXPECT_THAT(error.message(), HasSubstr("bad record mac"));
  EXPECT_EQ(read_once(*ends.client).error(), error);
  EXPECT_EQ(ends.client->write("x").error(), error);
  EXPECT_THAT(read_once(*ends.server).error().message(), HasSubstr("alert bad record mac"));
}

TEST_F(TlsStream, WaitSeesDataButNotTlssOwnMessages) {
  const Ends ends = connect();  // The server has sent a ticket.
  EXPECT_TRUE(ends.client->wait(Io::write));
  EXPECT_EQ(ends.client->wait(Io::read, Context().with_timeout(5ms)).error(), Error::deadline_exceeded);
  EXPECT_TRUE(ends.server->write("ab"));
  for (const char expected : {'a', 'b'}) {
    char byte[1];
    EXPECT_TRUE(ends.client->wait(Io::read));
    EXPECT_EQ(*ends.client->read(byte), 1);
    EXPECT_EQ(byte[0], expected);
  }
  ends.server->close();
  EXPECT_TRUE(ends.client->wait(Io::read));
}

TEST_F(TlsStream, FollowsKeyUpdates) {
  const Ends ends = connect();
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(SSL_key_update(ends.server->native_handle(), SSL_KEY_UPDATE_REQUESTED), 1);
    EXPECT_TRUE(ends.server->write("ping"));
    EXPECT_EQ(*read_once(*ends.client), "ping");
    EXPECT_TRUE(ends.client->write("pong"));
    EXPECT_EQ(*read_once(*ends.server), "pong");
  }
}

int unread(const tls::Stream& stream) {
  int size = -1;
  ioctl(stream.conn().fd(), FIONREAD, &size);
  return size;
}

// Has the server's further records collect in memory, from where a test sends them as it likes.
BIO* divert_output(const tls::Stream& server) {
  BIO* const memory = BIO_new(BIO_s_mem());
  SSL_set0_wbio(server.native_handle(), memory);
  return memory;
}

std::string_view contents_of(BIO* memory) {
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(memory, &data));
  return {data, size};
}

TEST_F(TlsStream, APeerThatSendsOnlyKeyUpdatesDoesNotKeepAReadFromItsContext) {
  const Ends ends(pki.client, pki.server, "localhost", Pair(local_address()));
  SSL* const server = ends.server->native_handle();
  BIO* const memory = divert_output(*ends.server);
  while (contents_of(memory).size() < 2 * SSL3_RT_MAX_PACKET_SIZE) {
    const base::RacesIgnored races;
    ASSERT_EQ(SSL_key_update(server, SSL_KEY_UPDATE_NOT_REQUESTED) + SSL_do_handshake(server), 2);
  }
  ASSERT_TRUE(ends.server->conn().write(contents_of(memory)));
  Context context = Context().with_cancel();
  SSL_set_msg_callback_arg(ends.client->native_handle(), &context);
  SSL_set_msg_callback(ends.client->native_handle(), [](int, int, int, const void*, size_t, SSL*, void* argument) {
    static_cast<Context*>(argument)->cancel();
  });
  EXPECT_EQ(read_once(*ends.client, context).error(), Error::canceled);
  EXPECT_GT(unread(*ends.client), 0);
  SSL_set_msg_callback(ends.client->native_handle(), nullptr);
}

TEST_F(TlsStream, RepliesThatThePeerNeverReadsDoNotPileUp) {
  SSL_CTX_set_max_proto_version(pki.client, TLS1_2_VERSION);
  const Ends ends(pki.client, pki.server, "localhost", narrow_pair());
  SSL* const server = ends.server->native_handle();
  SSL_clear_options(server, SSL_OP_NO_RENEGOTIATION);
  BIO* const memory = divert_output(*ends.server);
  // The client answers each with an alert of about the same size.
  while (contents_of(memory).size() < 400'000) {
    const base::RacesIgnored races;
    ASSERT_EQ(SSL_renegotiate(server) + SSL_do_handshake(server), 2);
  }
  WaitGroup group;
  group.go([&] { static_cast<void>(ends.server->conn().write(contents_of(memory))); });
  EXPECT_EQ(read_once(*ends.client).error(), tls::Error::unread_replies);
  ends.client->close();
}

TEST_F(TlsStream, TakesRecordsAByteAtATime) {
  const Ends ends(pki.client, pki.server, "localhost", narrow_pair());
  BIO* const memory = divert_output(*ends.server);
  for (const char* text : {"first", "second"}) {
    ASSERT_TRUE(ends.server->write(text));
    WaitGroup group;
    group.go([&] { EXPECT_EQ(*read_once(*ends.client), text); });
    for (char byte = 0; BIO_read(memory, &byte, 1) == 1;) {
      ASSERT_TRUE(eventually([&] { return unread(*ends.client) == 0; }));
      ASSERT_TRUE(ends.server->conn().write(std::string_view(&byte, 1)));
    }
  }
}

TEST_F(TlsStream, AReadAndAWriteBothFinishWhenATicketComesInParts) {
  constexpr int kFragment = 512;
  const auto pad_ticket = [](SSL* ssl, void*) {
    return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), std::string(kFragment, 'x').data(), kFragment);
  };
  SSL_CTX_set_session_ticket_cb(pki.server, pad_ticket, nullptr, nullptr);
  SSL_CTX_set_max_send_fragment(pki.server, kFragment);
  for (int round = 0; round < 10; ++round) {
    const Ends ends = connect();
    BIO* const memory = divert_output(*ends.server);
    ASSERT_EQ(SSL_new_session_ticket(ends.server->native_handle()), 1);
    ASSERT_TRUE(ends.server->write("data"));
    const std::string_view records = contents_of(memory);
    constexpr size_t kPastTheFirst = kFragment + 50;
    ASSERT_TRUE(ends.server->conn().write(records.substr(0, kPastTheFirst)));
    ASSERT_TRUE(eventually([&] {
      EXPECT_FALSE(ends.client->wait(Io::read, Context().with_timeout(1ms)));
      return unread(*ends.client) == 0 && SSL_in_init(ends.client->native_handle()) != 0;
    }));

    WaitGroup group;
    group.go([&] { EXPECT_EQ(*read_once(*ends.client), "data"); });
    group.go([&] { EXPECT_TRUE(ends.client->write("request")); });
    await_status("IO wait", 2);
    ASSERT_TRUE(ends.server->conn().write(records.substr(kPastTheFirst)));
    EXPECT_EQ(*read_once(*ends.server), "request");
  }
}

TEST_F(TlsStream, RefusesToRenegotiate) {
  SSL_CTX_set_max_proto_version(pki.client, TLS1_2_VERSION);
  SSL_CTX_set_options(pki.server, SSL_OP_ALLOW_CLIENT_RENEGOTIATION);
  const Ends ends = connect();
  SSL_clear_options(ends.client->native_handle(), SSL_OP_NO_RENEGOTIATION);
  ASSERT_EQ(SSL_renegotiate(ends.client->native_handle()), 1);
  WaitGroup group;
  group.go([&] { EXPECT_FALSE(read_once(*ends.server)); });
  EXPECT_EQ(ends.client->write("x").error().message(), "tls: no renegotiation");
}

TEST_F(TlsStream, IdleConnectionsHoldNoBufferAndNoThread) {
  constexpr int kConnections = 60;
  const Procs procs(2);
  std::deque<Ends> all;
  const auto expect_nothing_to_free = [&](const char* when) {
    const base::RacesIgnored races;
    const size_t before = mallinfo2().uordblks;
    for (const Ends& ends : all) {
      EXPECT_EQ(SSL_free_buffers(ends.client->native_handle()) + SSL_free_buffers(ends.server->native_handle()), 2);
    }
    EXPECT_LT(before, mallinfo2().uordblks + kConnections * SSL3_RT_MAX_PLAIN_LENGTH / 4) << when;
  };
  for (int i = 0; i < kConnections; ++i) all.emplace_back(pki.client, pki.server);
  expect_nothing_to_free("after the handshake");
  for (const Ends& ends : all) {
    EXPECT_TRUE(ends.client->write("request"));
    EXPECT_EQ(*read_once(*ends.server), "request");
    EXPECT_TRUE(ends.server->write("reply"));
    EXPECT_EQ(*read_once(*ends.client), "reply");
  }
  expect_nothing_to_free("after a reply");

  WaitGroup group;
  for (const Ends& ends : all) group.go([&] { EXPECT_EQ(read_once(*ends.server).error(), Error::closed); });
  await_status("IO wait", kConnections);
  expect_nothing_to_free("during a read");
  EXPECT_LT(std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}), kConnections);
  for (const Ends& ends : all) ends.server->close();
}

}  // namespace
}  // namespace tern::test
