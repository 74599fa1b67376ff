// Open-loop load for a Redis-protocol server on loopback. Requests go out on schedule whether or not earlier ones were
// answered, and latency counts from when a request was due, so a stall shows in every request that it delays.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <deque>
#include <stdexcept>
#include <string>
#include <system_error>

#include "workload.h"

namespace bench {
namespace {

constexpr size_t kValueSize = 1000;
constexpr size_t kConnections = 32;
constexpr double kPatience = 30;

std::string bulk(const std::string& text) { return "$" + std::to_string(text.size()) + "\r\n" + text + "\r\n"; }

// Returns how many bytes a send or recv moved.
size_t transferred(ssize_t result) {
  if (result == 0) throw std::runtime_error("the server closed a connection");
  if (result < 0 && errno != EAGAIN) throw std::system_error(errno, std::generic_category(), "talking to the server");
  return std::max<ssize_t>(result, 0);
}

// Each key has one value for ever, so every reply is known in advance and is checked byte for byte.
class Connection {
 public:
  explicit Connection(int64_t port) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    if (connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      throw std::system_error(errno, std::generic_category(), "connecting to the server");
    }
    const int on = 1;
    setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { close(fd_); }

  void request(bool set, int64_t id, double due) {
    const std::string key = "key:" + std::to_string(id);
    const std::string value = bulk(key + std::string(kValueSize - key.size(), '.'));
    unsent_ += set ? "*3\r\n$3\r\nSET\r\n" + bulk(key) + value : "*2\r\n$3\r\nGET\r\n" + bulk(key);
    awaited_.push_back({set ? "+OK\r\n" : value, due});
  }

  void flush() {
    if (unsent_.empty()) return;
    unsent_.erase(0, transferred(send(fd_, unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL)));
  }

  void receive(std::vector<double>& latencies) {
    char buffer[1 << 16];
    std::string_view got(buffer, transferred(recv(fd_, buffer, sizeof buffer, MSG_DONTWAIT)));
    while (!got.empty()) {
      const std::string_view part = got.substr(0, awaited_.empty() ? got.size() : awaited_.front().reply.size());
      if (awaited_.empty() || !awaited_.front().reply.starts_with(part)) {
        throw std::runtime_error("the server sent a wrong reply");
      }
      got.remove_prefix(part.size());
      if (!awaited_.front().reply.erase(0, part.size()).empty()) continue;
      latencies.push_back(now() - awaited_.front().due);
      awaited_.pop_front();
    }
  }

  pollfd interest() const { return {fd_, static_cast<short>(POLLIN | (unsent_.empty() ? 0 : POLLOUT)), 0}; }

 private:
  struct Awaited {
    std::string reply;  // What is left of it.
    double due;
  };

  int fd_ = socket(AF_INET, SOCK_STREAM, 0);
  std::string unsent_;
  std::deque<Awaited> awaited_;
};

class Client {
 public:
  explicit Client(int64_t port) {
    while (connections_.size() < kConnections) connections_.emplace_back(port);
  }

  void request(bool set, int64_t id, double due) { connections_[sent_++ % kConnections].request(set, id, due); }

  // Sends what is queued, and handles replies until some come or `deadline` passes.
  void poll_until(double deadline) {
    std::array<pollfd, kConnections> fds{};
    for (size_t i = 0; i < kConnections; ++i) {
      connections_[i].flush();
      fds[i] = connections_[i].interest();
    }
    const auto wait = std::div(static_cast<int64_t>(std::max(deadline - now(), 0.0) * 1e9), int64_t{1'000'000'000});
    const timespec timeout{wait.quot, wait.rem};
    ppoll(fds.data(), fds.size(), &timeout, nullptr);
    for (size_t i = 0; i < kConnections; ++i) {
      if ((fds[i].revents & ~POLLOUT) != 0) connections_[i].receive(latencies_);
    }
  }

  // Waits for every reply, and returns all latencies so far.
  const std::vector<double>& drain() {
    for (const double deadline = now() + kPatience; latencies_.size() < sent_; poll_until(deadline)) {
      if (now() > deadline) throw std::runtime_error("the server stopped answering");
    }
    return latencies_;
  }

 private:
  std::deque<Connection> connections_;
  size_t sent_ = 0;
  std::vector<double> latencies_;
};

// A quarter of the keys are written twice, so that the heap has reached its steady size before the load starts.
uint64_t fill(Arguments args) {
  Client client(args[0]);
  for (int64_t id = 0; id < args[1] + args[1] / 4; ++id) {
    client.request(true, id % args[1], 0);
    if (id % 1024 == 0) client.drain();
  }
  return client.drain().size();
}

// Half the requests read a value. The others replace one, or with `kGrows` add one.
template <bool kGrows>
uint64_t load(Arguments args) {
  prctl(PR_SET_TIMERSLACK, 1);
  Client client(args[0]);
  Random random;
  const double start = now();
  for (int64_t i = 0; i < args[3]; ++i) {
    const double due = start + static_cast<double>(i) / static_cast<double>(args[2]);
    while (now() < due) client.poll_until(due);
    const bool set = random.below(2) == 0;
    client.request(set, kGrows && set ? args[1] + i : random.below(args[1]), due);
  }
  const std::vector<double>& latencies = client.drain();
  report("request_p50", percentile(latencies, 0.5));
  report("request_p99", percentile(latencies, 0.99));
  report("request_p999", percentile(latencies, 0.999));
  return latencies.size();
}

const Register kWorkloads{{"fill", "PORT KEYS", fill},
                          {"steady", "PORT KEYS PER_SECOND REQUESTS", load<false>},
                          {"growing", "PORT KEYS PER_SECOND REQUESTS", load<true>}};

}  // namespace
}  // namespace bench
