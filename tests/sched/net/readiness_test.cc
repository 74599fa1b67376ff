// Socket::wait, wait_fd and wait_any.
#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <deque>
#include <random>

#include "helpers/sockets.h"

namespace tern::test {
namespace {

using net::Io;
using Readiness = LeavesNothing;

// Descriptors that are not Tern's.
struct Foreign {
  Foreign() { EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0); }
  ~Foreign() {
    for (const int end : ends) close(end);
  }
  Foreign(const Foreign&) = delete;

  int ends[2] = {};
};

// The three ways to wait for a connection.
std::error_code wait_in_way(int way, const net::Conn& conn, Io io, const Context& context = {}) {
  if (way == 0) return conn.wait(io, context).error();
  if (way == 1) return net::wait_fd(conn.fd(), io, context).error();
  pollfd request{conn.fd(), static_cast<short>(io == Io::read ? POLLIN : POLLOUT), 0};
  return net::wait_any({&request, 1}, context).error();
}

TEST_F(Readiness, AConnectionIsReadyForAsLongAsItHasInput) {
  on_both([] {
    for (int way = 0; way < 3; ++way) {
      const Pair pair;
      EXPECT_FALSE(wait_in_way(way, pair.client, Io::write));
      WaitGroup group;
      group.go([&] { EXPECT_FALSE(wait_in_way(way, pair.client, Io::read)); });
      await_status("IO wait");
      EXPECT_TRUE(pair.server.write("ab"));
      group.wait();
      char byte[1];
      for (int left = 2; left > 0; --left) {
        EXPECT_FALSE(wait_in_way(way, pair.client, Io::read));
        EXPECT_EQ(*pair.client.read(byte), 1);
      }
      EXPECT_EQ(wait_in_way(way, pair.client, Io::read, Context().with_timeout(1ms)), Error::deadline_exceeded);
      reset(pair.server);
      EXPECT_FALSE(wait_in_way(way, pair.client, Io::read));
    }
  });
}

TEST_F(Readiness, EveryWayObeysTheConnectionsDeadlineItsCloseAndTheContext) {
  for (const Error error : {Error::canceled, Error::closed, Error::deadline_exceeded}) {
    const Pair pair("unix:@tern-readiness-test-" + std::to_string(getpid()));
    while (send(pair.client.fd(), std::string(65536, 'x').data(), 65536, 0) > 0) {
    }
    const Context context = Context().with_cancel();
    WaitGroup group;
    for (int way = 0; way < 3; ++way) {
      for (const Io io : {Io::read, Io::write}) {
        group.go([&, way, io] { EXPECT_EQ(wait_in_way(way, pair.client, io, context), error) << way; });
      }
    }
    await_status("IO wait", 6);
    if (error == Error::canceled) context.cancel();
    if (error == Error::closed) pair.client.close();
    if (error == Error::deadline_exceeded) pair.client.set_deadline(Clock::now() + 1ms);
  }
  EXPECT_EQ(net::Conn().wait(Io::read).error(), Error::closed);
}

TEST_F(Readiness, ANumberThatWasAConnectionsKeepsNothingOfIt) {
  const Foreign foreign;
  const Pair pair;
  const int number = pair.client.fd();
  pair.client.set_deadline(Clock::now());
  pair.client.close();
  // The runtime may have a file of /proc under that number for a moment.
  ASSERT_TRUE(eventually([&] {
    const int copy = fcntl(foreign.ends[0], F_DUPFD_CLOEXEC, number);
    return copy == number || close(copy) != 0;
  }));
  EXPECT_TRUE(net::wait_fd(number, Io::write));
  close(number);
}

TEST_F(Readiness, WaitFdWaitsForADescriptorOfTheCallers) {
  on_both([] {
    int ends[2];
    ASSERT_EQ(pipe2(ends, O_CLOEXEC), 0);
    EXPECT_TRUE(net::wait_fd(ends[1], Io::write));
    EXPECT_EQ(net::wait_fd(ends[0], Io::read, Context().with_timeout(1ms)).error(), Error::deadline_exceeded);
    WaitGroup group;
    for (int i = 0; i < 2; ++i) group.go([&] { EXPECT_TRUE(net::wait_fd(ends[0], Io::read)); });
    await_status("IO wait", 2);
    EXPECT_EQ(write(ends[1], "x", 1), 1);
    group.wait();
    close(ends[0]);
    close(ends[1]);
    EXPECT_EQ(net::wait_fd(-1, Io::read).error(), std::errc::bad_file_descriptor);
    EXPECT_EQ(net::wait_fd(INT_MAX, Io::read).error(), std::errc::bad_file_descriptor);
  });
}

TEST_F(Readiness, WaitAnyReportsAsPollDoes) {
  on_both([] {
    const Foreign foreign;
    pollfd requests[] = {{-1, POLLIN, POLLIN},
                         {foreign.ends[0], POLLIN, 0},
                         {foreign.ends[0], POLLIN | POLLOUT, 0},
                         {INT_MAX, POLLIN, 0}};
    EXPECT_EQ(*net::wait_any(requests), 2);
    EXPECT_EQ(requests[0].revents | requests[1].revents, 0);
    EXPECT_EQ(requests[2].revents, POLLOUT);
    EXPECT_EQ(requests[3].revents, POLLNVAL);
    EXPECT_EQ(net::wait_any({}, Context().with_timeout(1ms)).error(), Error::deadline_exceeded);

    pollfd unasked{foreign.ends[0], 0, 0};
    WaitGroup group;
    group.go([&] { EXPECT_EQ(*net::wait_any({&unasked, 1}), 1); });
    await_status("IO wait");
    shutdown(foreign.ends[1], SHUT_RDWR);
    group.wait();
    EXPECT_EQ(unasked.revents, POLLHUP);
  });
}

TEST_F(Readiness, WaitAnyTakesAFileThatEpollRefuses) {
  pollfd request{open("/dev/null", O_RDONLY | O_CLOEXEC), 0, 0};
  EXPECT_EQ(net::wait_any({&request, 1}, Context().with_timeout(5ms)).error(), Error::deadline_exceeded);
  close(request.fd);
}

TEST_F(Readiness, WaitAnySaysWhoseDeadlineHasPassed) {
  const Pair pair;
  pair.client.set_write_deadline(Clock::now());
  pair.server.set_read_deadline(Clock::now() + 2ms);
  pollfd requests[] = {{pair.client.fd(), POLLIN, 0}, {pair.server.fd(), POLLIN, 0}};
  EXPECT_EQ(net::wait_any(requests).error(), Error::deadline_exceeded);
  EXPECT_EQ(requests[0].revents, 0);
  EXPECT_EQ(requests[1].revents, POLLERR);
}

// The waiters list the descriptors in different orders, and some twice.
TEST_F(Readiness, WaitAnyMissesNoInputOnAnyKindOfDescriptor) {
  const std::deque<Pair> own(4);
  const std::deque<Foreign> foreign(4);
  std::vector<std::pair<int, int>> links;
  for (const Pair& pair : own) links.emplace_back(pair.client.fd(), pair.server.fd());
  for (const Foreign& pair : foreign) links.emplace_back(pair.ends[0], pair.ends[1]);
  std::minstd_rand random(1);
  for (int round = 0; round < 300; ++round) {
    const std::pair<int, int> chosen = links[random() % links.size()];
    WaitGroup group;
    for (int waiter = 0; waiter < 3; ++waiter) {
      std::vector<pollfd> requests = {{links[random() % links.size()].first, POLLIN, 0}};
      for (const auto& link : links) requests.push_back({link.first, POLLIN, 0});
      std::ranges::shuffle(requests, random);
      group.go([&, requests]() mutable {
        EXPECT_EQ(*net::wait_any(requests), std::ranges::count(requests, chosen.first, &pollfd::fd));
        for (const pollfd& request : requests) EXPECT_EQ(request.revents, request.fd == chosen.first ? POLLIN : 0);
      });
    }
    sleep(random() % 300 * 1us);
    char byte = 'x';
    ASSERT_EQ(write(chosen.second, &byte, 1), 1);
    group.wait();
    ASSERT_EQ(read(chosen.first, &byte, 1), 1);
  }
}

}  // namespace
}  // namespace tern::test
