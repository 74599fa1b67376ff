// Sockets, on loopback.
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <random>
#include <string>
#include <vector>

#include "helpers/sockets.h"
#include "net/socket_address.h"

namespace tern::test {
namespace {

using net::Conn;
using net::Listener;

std::string unique_name() { return "tern-net-test-" + std::to_string(getpid()); }

void expect_transfer(const std::string& address) {
  on_both([&] {
    const Pair pair(address);
    std::string text(3'000'000, 0);
    std::ranges::generate(text, std::minstd_rand(1));
    WaitGroup group;
    group.go([&] {
      EXPECT_EQ(*pair.client.write(text), text.size());
      EXPECT_TRUE(pair.client.close_write());
      EXPECT_EQ(read_all(pair.client), "thanks");
    });
    EXPECT_TRUE(read_all(pair.server) == text);
    EXPECT_TRUE(pair.server.write("thanks"));
    EXPECT_EQ(pair.server.local_address(), pair.client.remote_address());
    pair.server.close();
  });
}

TEST(Net, TransfersOverIpv4) { expect_transfer("127.0.0.1:0"); }
TEST(Net, TransfersOverAnAbstractSocket) { expect_transfer("unix:@" + unique_name()); }

TEST(Net, TransfersOverIpv6) {
  if (!has_ipv6()) GTEST_SKIP() << "this machine has no IPv6 loopback";
  expect_transfer("[::1]:0");
}

TEST(Net, AWildcardTakesBothFamilies) {
  if (!has_ipv6()) GTEST_SKIP() << "this machine has no IPv6 loopback";
  for (const char* wildcard : {":0", "[::]:0"}) {
    const Listener listener = *net::listen(wildcard);
    const std::string port = port_in(listener.address());
    EXPECT_EQ(listener.address(), "[::]" + port);
    for (const std::string host : {"127.0.0.1", "[::1]"}) {
      const Conn client = *net::dial(host + port);
      const Conn server = *listener.accept();
      EXPECT_EQ(server.local_address(), host + port);
      EXPECT_EQ(server.remote_address(), client.local_address());
    }
  }
  EXPECT_TRUE(net::listen("127.0.0.1:0")->address().starts_with("127.0.0.1:"));
}

// So a listener's address can be dialled on a machine whose loopback has no IPv6.
TEST(Net, TheIpv4WildcardStaysClosedToIpv6) {
  EXPECT_TRUE(net::listen("0.0.0.0:0")->address().starts_with("0.0.0.0:"));
}

TEST(Net, DiallingTheIpv6WildcardFallsBackToIpv4) {
  const auto addresses = *sched::resolve("[::]:1", sched::Transport::stream, sched::Purpose::dial, {});
  ASSERT_EQ(addresses.size(), 2);
  EXPECT_EQ(addresses[0].text() + ' ' + addresses[1].text(), "[::]:1 0.0.0.0:1");
}

TEST(Net, AListenerHasADeadlineToo) {
  const Listener listener = *net::listen("127.0.0.1:0");
  listener.set_deadline(Clock::now() + 1ms);
  EXPECT_EQ(listener.accept().error(), Error::deadline_exceeded);
}

TEST(Net, AUnixListenerOwnsItsFileAndNobodyElses) {
  const std::string path = "/tmp/" + unique_name();
  expect_transfer("unix:" + path);
  const Listener listener = *net::listen("unix:" + path);
  EXPECT_EQ(net::listen("unix:" + path).error(), std::errc::address_in_use);
  EXPECT_EQ(access(path.c_str(), F_OK), 0);
  listener.close();
  EXPECT_NE(access(path.c_str(), F_OK), 0);
}

TEST(Net, LooksUpNames) {
  on_both([] {
    EXPECT_EQ(std::ranges::count(*net::lookup_host("localhost"), "127.0.0.1"), 1);
    const Listener listener = *net::listen("localhost:0");
    const std::string port = port_in(listener.address());
    EXPECT_EQ(listener.address(), "127.0.0.1" + port);
    EXPECT_TRUE(net::dial("localhost" + port));
    EXPECT_TRUE(net::dial(port));
    EXPECT_EQ(net::lookup_host("").error(), Error::no_such_host);
    EXPECT_EQ(net::lookup_host("localhost", Context().with_timeout(0s)).error(), Error::deadline_exceeded);
  });
}

TEST(Net, NamesWhatIsWrongWithAnAddress) {
  const std::pair<std::string, std::error_code> cases[] = {
      {"", Error::missing_port},
      {"127.0.0.1", Error::missing_port},
      {"127.0.0.1:", Error::missing_port},
      {"[::1]", Error::missing_port},
      {"127.0.0.1:65536", Error::bad_port},
      {"127.0.0.1:-1", Error::bad_port},
      {"127.0.0.1:no-such-service", Error::bad_port},
      {"::1:80", Error::bad_address},
      {"http://127.0.0.1:80", Error::bad_address},
      {std::string("127.0.0.1\0x:80", 14), Error::bad_address},
      {"unix:", Error::bad_address},
      {"unix:/" + std::string(200, 'x'), std::make_error_code(std::errc::filename_too_long)},
  };
  for (const auto& [address, error] : cases) EXPECT_EQ(net::listen(address).error(), error) << address;
}

TEST(Net, ReportsATakenPortAndARefusal) {
  const Listener listener = *net::listen("127.0.0.1:0");
  EXPECT_EQ(net::listen(listener.address()).error(), std::errc::address_in_use);
  // The port of a connected socket is ours, and nothing listens on it.
  const Conn conn = *net::dial(listener.address());
  const Result<Conn> refused = net::dial(conn.local_address());
  EXPECT_EQ(refused.error(), std::errc::connection_refused);
  EXPECT_THROW(static_cast<void>(refused.value()), std::system_error);
}

TEST(Net, ADeadlineEndsCallsAndCanBeMoved) {
  on_both([] {
    const Pair pair;
    std::array<char, 8> buffer;
    const Time deadline = Clock::now() + 3ms;
    pair.client.set_deadline(deadline);
    EXPECT_EQ(pair.client.read(buffer).error(), Error::deadline_exceeded);
    EXPECT_GE(Clock::now(), deadline);
    EXPECT_EQ(pair.client.write("x").error(), Error::deadline_exceeded);

    pair.client.set_deadline(std::nullopt);
    EXPECT_TRUE(pair.server.write("abc"));
    EXPECT_EQ(*pair.client.read(buffer), 3);

    WaitGroup group;
    group.go([&] { EXPECT_EQ(pair.client.read(buffer).error(), Error::deadline_exceeded); });
    await_status("IO wait");
    pair.client.set_read_deadline(Clock::now());
  });
}

TEST(Net, CancellingOrClosingWakesEveryKindOfCall) {
  const std::string flood(kFlood, 'x');
  for (const Error error : {Error::canceled, Error::closed}) {
    const Pair pair;
    const Listener listener = *net::listen("127.0.0.1:0");
    const Context context = Context().with_cancel();
    std::array<char, 8> buffer;
    WaitGroup group;
    group.go([&] { EXPECT_EQ(pair.client.read(buffer, context).error(), error); });
    group.go([&] { EXPECT_EQ(pair.client.write(flood, context).error(), error); });
    group.go([&] { EXPECT_EQ(listener.accept(context).error(), error); });
    await_status("IO wait", 3);
    if (error == Error::canceled) {
      context.cancel();
      EXPECT_EQ(net::dial(listener.address(), context).error(), error);
    } else {
      pair.client.close();
      listener.close();
      EXPECT_EQ(pair.client.fd(), -1);
    }
  }
  EXPECT_EQ(Conn().write("x").error(), Error::closed);
}

TEST(Net, AWriteThatWaitsBehindAnotherCanBeCancelled) {
  const Pair pair;
  WaitGroup group;
  group.go([&] { EXPECT_EQ(pair.client.write(std::string(kFlood, 'x')).error(), Error::closed); });
  await_status("IO wait");
  EXPECT_EQ(pair.client.write("y", Context().with_timeout(2ms)).error(), Error::deadline_exceeded);
  pair.client.close();
}

TEST(Net, ConcurrentWritesDoNotMix) {
  constexpr size_t kSize = 1'000'000;
  const Pair pair;
  WaitGroup group;
  group.go([&] {
    WaitGroup writers;
    for (char letter = 'a'; letter < 'i'; ++letter) {
      writers.go([&, letter] { EXPECT_TRUE(pair.client.write(std::string(kSize, letter))); });
    }
    writers.wait();
    pair.client.close();
  });
  const std::string text = read_all(pair.server);
  ASSERT_EQ(text.size(), 8 * kSize);
  for (size_t at = 0; at < text.size(); at += kSize) EXPECT_GE(text.find_first_not_of(text[at], at), at + kSize);
}

TEST(Net, WritingToAClosedPeerRaisesNoSignal) {
  const Pair pair("unix:@" + unique_name());
  pair.server.close();
  EXPECT_EQ(pair.client.write("x").error(), std::errc::broken_pipe);
}

TEST(Net, ManyConnectionsEchoAtOnce) {
  const Listener listener = *net::listen("127.0.0.1:0");
  WaitGroup group;
  for (int client = 0; client < 200; ++client) {
    group.go([&] {
      const Conn conn = *listener.accept();
      std::array<char, 64> buffer;
      while (const size_t size = *conn.read(buffer)) ASSERT_TRUE(conn.write(std::span(buffer).first(size)));
    });
    group.go([&, client] {
      const Conn conn = *net::dial(listener.address());
      for (int round = 0; round < 30; ++round) {
        const std::string message = std::to_string(client * 1000 + round);
        std::array<char, 64> buffer;
        ASSERT_TRUE(conn.write(message));
        ASSERT_EQ(std::string_view(buffer.data(), *conn.read(buffer)), message);
      }
    });
  }
}

TEST(Net, AcceptOutlastsAShortageOfDescriptors) {
  if (base::has_asan()) GTEST_SKIP() << "UndefinedBehaviorSanitizer needs descriptors of its own";
  const Listener listener = *net::listen("127.0.0.1:0");
  const Conn client = *net::dial(listener.address());
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit none{.rlim_cur = 0, .rlim_max = before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  WaitGroup group;
  group.go([&] { EXPECT_TRUE(listener.accept()->write("served")); });
  await_status("IO wait");
  EXPECT_EQ(listener.accept(Context().with_timeout(5ms)).error(), Error::deadline_exceeded);
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
  EXPECT_EQ(read_all(client), "served");
}

}  // namespace
}  // namespace tern::test
