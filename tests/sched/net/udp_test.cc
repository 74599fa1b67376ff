// UDP, on loopback.
#include <random>

#include "helpers/sockets.h"

namespace tern::test {
namespace {

using net::Datagram;
using net::UdpConn;
using Udp = LeavesNothing;

TEST_F(Udp, KeepsEachDatagramWholeAndCutsOneThatDoesNotFit) {
  on_both([] {
    const UdpConn server = *net::listen_udp("127.0.0.1:0");
    const UdpConn client = *net::dial_udp(server.local_address());
    EXPECT_EQ(client.remote_address(), server.local_address());
    std::minstd_rand random(1);
    for (int round = 0; round < 100; ++round) {
      const std::string sent[] = {std::string(random() % 8, 'a'), std::string(random() % 8, 'b')};
      for (const std::string& text : sent) ASSERT_EQ(*client.write(text), text.size());
      for (const std::string& text : sent) {
        std::string buffer(random() % 8, 0);
        const Datagram got = *server.read_from(buffer);
        EXPECT_EQ(buffer.substr(0, got.size), text.substr(0, buffer.size()));
        EXPECT_EQ(got.truncated, text.size() > buffer.size());
        EXPECT_EQ(got.from.text(), client.local_address());
      }
    }
  });
}

TEST_F(Udp, WhatIsTooLargeIsAnError) {
  const UdpConn conn = *net::listen_udp("127.0.0.1:0");
  std::array<std::byte, 4> buffer;
  EXPECT_EQ(conn.write_to(std::string(70'000, 'x'), conn.local_address()).error(), std::errc::message_size);
  for (const char* text : {"12345", "1234"}) EXPECT_TRUE(conn.write_to(text, conn.local_address()));
  EXPECT_EQ(conn.read(buffer).error(), std::errc::message_size);
  EXPECT_EQ(*conn.read(buffer), 4);
}

TEST_F(Udp, AWildcardAnswersBothFamilies) {
  const UdpConn server = *net::listen_udp(":0");
  std::vector<std::string> hosts = {"127.0.0.1", "localhost"};
  if (has_ipv6()) hosts.emplace_back("[::1]");
  for (const std::string& host : hosts) {
    const UdpConn client = *net::dial_udp(host + port_in(server.local_address()));
    char buffer[8];
    WaitGroup group;
    group.go([&] {
      const net::Endpoint from = server.read_from(buffer)->from;
      EXPECT_EQ(from, *net::resolve_udp(client.local_address()));
      EXPECT_EQ(':' + std::to_string(from.port()), port_in(client.local_address()));
      EXPECT_TRUE(server.write_to("pong", from));
    });
    await_status("IO wait");
    EXPECT_TRUE(client.write("ping"));
    group.wait();
    EXPECT_EQ(std::string_view(buffer, *client.read(buffer)), "pong");
  }
}

TEST_F(Udp, AReadEndsAtCancellationCloseOrADeadline) {
  for (const Error error : {Error::canceled, Error::closed, Error::deadline_exceeded}) {
    const UdpConn conn = *net::listen_udp("127.0.0.1:0");
    const std::string address = conn.local_address();
    const Context context = Context().with_cancel();
    char buffer[8];
    WaitGroup group;
    group.go([&] { EXPECT_EQ(conn.read_from(buffer, context).error(), error); });
    await_status("IO wait");
    if (error == Error::canceled) context.cancel();
    if (error == Error::closed) conn.close();
    if (error == Error::deadline_exceeded) conn.set_deadline(Clock::now());
    EXPECT_EQ(conn.write_to("x", address, context).error(), error);
  }
}

TEST_F(Udp, ReportsARefusalATakenPortAndABadAddress) {
  const UdpConn server = *net::listen_udp("127.0.0.1:0");
  EXPECT_EQ(net::listen_udp(server.local_address()).error(), std::errc::address_in_use);
  EXPECT_EQ(server.write("x").error(), std::errc::destination_address_required);
  // The port of a dialled socket is ours, and it hears only its peer.
  const UdpConn deaf = *net::dial_udp(server.local_address());
  const UdpConn client = *net::dial_udp(deaf.local_address());
  char buffer[8];
  EXPECT_TRUE(client.write("x"));
  EXPECT_EQ(client.read(buffer).error(), std::errc::connection_refused);
  EXPECT_EQ(net::dial_udp("127.0.0.1").error(), Error::missing_port);
  EXPECT_EQ(server.write_to("x", "127.0.0.1:70000").error(), Error::bad_port);
  EXPECT_EQ(net::listen_udp("unix:@name").error(), std::errc::address_family_not_supported);
}

}  // namespace
}  // namespace tern::test
