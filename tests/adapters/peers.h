// Peers on loopback for the adapters' clients, and a check that a client leaves nothing behind.
#pragma once

#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iterator>
#include <string>

#include "helpers/directory.h"
#include "sched/support.h"

namespace tern::test {

// Runs a script on each connection that it accepts. The script's context is cancelled when the peer is destroyed.
class Peer {
 public:
  using Script = std::function<void(const net::Conn&, const Context&)>;

  explicit Peer(Script script) : script_(std::move(script)) {
    group_.go([this] {
      while (Result<net::Conn> accepted = listener_.accept(context_)) {
        ++accepted_;
        ++open_;
        group_.go([this, conn = std::move(*accepted)] {
          script_(conn, context_);
          conn.close();
          --open_;
        });
      }
    });
  }
  ~Peer() { context_.cancel(); }

  std::string address() const { return listener_.address(); }
  int accepted() const { return accepted_; }
  int open() const { return open_; }

 private:
  const Script script_;
  const net::Listener listener_ = *net::listen("127.0.0.1:0");
  const Context context_ = Context().with_cancel();
  std::atomic<int> accepted_{0};
  std::atomic<int> open_{0};
  WaitGroup group_;
};

// Says nothing, until the client hangs up.
inline void stall(const net::Conn& conn, const Context& context) {
  for (std::array<char, 4096> buffer; conn.read(buffer, context).value_or(0) != 0;) {
  }
}

inline void reset_on_close(const net::Conn& conn) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(conn.fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

inline void reset(const net::Conn& conn, const Context& context) {
  std::array<char, 4096> buffer;
  if (conn.read(buffer, context)) reset_on_close(conn);
}

inline void send_garbage(const net::Conn& conn, const Context& context) {
  if (conn.write(std::string(200, '\xfe') + "\r\n\r\n", context)) stall(conn, context);
}

// A self-signed certificate for "localhost".
class SelfSigned {
 public:
  SelfSigned() {
    const std::string command =
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost "
        "-addext subjectAltName=DNS:localhost -keyout " +
        key() + " -out " + certificate() + " 2>/dev/null";
    EXPECT_EQ(std::system(command.c_str()), 0) << command;
  }

  std::string certificate() const { return directory_ / "certificate.pem"; }
  std::string key() const { return directory_ / "key.pem"; }

 private:
  TemporaryDirectory directory_;
};

inline ptrdiff_t count_entries(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}
inline ptrdiff_t count_descriptors() { return count_entries("/proc/self/fd"); }
inline ptrdiff_t count_threads() { return count_entries("/proc/self/task"); }

// For gRPC, whose threads open other descriptors when they please.
inline ptrdiff_t count_sockets() {
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"), [](const auto& entry) {
    std::error_code has_closed;
    return entry.is_socket(has_closed);
  });
}

// Expects no more goroutines and descriptors at its end than at its start, once things have settled.
class NoLeaks {
 public:
  explicit NoLeaks(ptrdiff_t (*count)() = count_descriptors) : count_(count) {}
  ~NoLeaks() {
    EXPECT_TRUE(eventually([&] { return num_goroutines() <= goroutines_; })) << num_goroutines() << " goroutines";
    EXPECT_TRUE(eventually([&] { return count_() <= descriptors_; })) << count_() - descriptors_ << " more descriptors";
  }

 private:
  size_t goroutines_ = num_goroutines();
  ptrdiff_t (*count_)();
  ptrdiff_t descriptors_ = count_();
};

}  // namespace tern::test
