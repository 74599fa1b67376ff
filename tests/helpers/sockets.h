// What the tests of sockets, and of the layers on them, share.
#pragma once

#include <sys/socket.h>

#include <array>
#include <filesystem>
#include <string>

#include "sched/support.h"

namespace tern::test {

// More than the kernel buffers.
inline constexpr size_t kFlood = size_t{32} << 20;

struct Pair {
  explicit Pair(const std::string& address = "127.0.0.1:0") {
    const net::Listener listener = *net::listen(address);
    client = *net::dial(listener.address());
    server = *listener.accept();
  }

  net::Conn client;
  net::Conn server;
};

// With its colon.
inline std::string port_in(const std::string& address) { return address.substr(address.rfind(':')); }

inline bool has_ipv6() { return net::listen("[::1]:0").has_value(); }

template <typename Stream>
std::string read_all(const Stream& stream) {
  std::string text;
  std::array<char, 16384> buffer;
  while (const size_t size = *stream.read(buffer)) text.append(buffer.data(), size);
  return text;
}

// Closes it with a TCP reset.
inline void reset(const net::Conn& conn) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ASSERT_EQ(setsockopt(conn.fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once), 0);
  conn.close();
}

// A fixture whose tests must leave no socket open and no goroutine behind.
class LeavesNothing : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_TRUE(eventually([&] { return goroutines() <= goroutines_; }));
    EXPECT_EQ(sockets(), sockets_);
  }

 private:
  // Not all descriptors, because the runtime's own threads open files of /proc now and then.
  static int sockets() {
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code gone;
      count += std::filesystem::read_symlink(entry, gone).string().starts_with("socket:") ? 1 : 0;
    }
    return count;
  }

  static int goroutines() {
    int count = 0;
    visit_goroutines([&](const sched::GoroutineInfo& goroutine) { count += goroutine.is_runtime ? 0 : 1; });
    return count;
  }

  int sockets_ = sockets();
  int goroutines_ = goroutines();
};

}  // namespace tern::test
