// A dial to a local port without a listener, when the kernel picks that same port as the source.
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <string>

#include "tern/sched/net.h"

// The kernel makes that choice once in some ten thousand dials. This makes it every time.
extern "C" int connect(int fd, const sockaddr* address, socklen_t length) {
  if (bind(fd, address, length) != 0) return -1;
  return static_cast<int>(syscall(SYS_connect, fd, address, length));
}

namespace tern {
namespace {

void expect_refusal(const std::string& any_port) {
  const std::string address = net::listen(any_port)->address();
  EXPECT_EQ(net::dial(address).error(), std::errc::connection_refused);
  // A socket left in TIME_WAIT would keep the awaited server from its port for a minute.
  EXPECT_EQ(net::listen(address).error(), std::error_code());
}

TEST(SelfConnect, IsRefusedOverIpv4AndLeavesThePortFree) { expect_refusal("127.0.0.1:0"); }

TEST(SelfConnect, IsRefusedOverIpv6AndLeavesThePortFree) {
  if (!net::listen("[::1]:0")) GTEST_SKIP() << "this machine has no IPv6 loopback";
  expect_refusal("[::1]:0");
}

}  // namespace
}  // namespace tern
