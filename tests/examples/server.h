// Runs an example server as a child process, and talks to it over loopback.
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

namespace tern::example_test {

using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

struct Finished {
  int status;
  std::string output;  // stdout and stderr.
};

inline Finished shell(const std::string& command) {
  FILE* const pipe = popen(("(" + command + ") 2>&1").c_str(), "r");
  std::string output;
  for (int c = 0; (c = std::fgetc(pipe)) != EOF;) output += static_cast<char>(c);
  const int status = pclose(pipe);
  return {WEXITSTATUS(status), output};
}

// A string of the Redis protocol.
inline std::string bulk(const std::string& text) { return "$" + std::to_string(text.size()) + "\r\n" + text + "\r\n"; }

// The number that follows `label` in `text`.
inline int64_t number_after(const std::string& text, const std::string& label) {
  const size_t at = text.find(label);
  if (at == std::string::npos) throw std::runtime_error("no " + label + " in: " + text);
  return std::stoll(text.substr(at + label.size()));
}

// Whether `condition` comes true within a minute.
template <typename Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

// Unless the test has stopped it, it must still be running at the end, and then exit cleanly on SIGTERM.
class Server {
 public:
  // `setup` is shell code that runs first. The shell also reads `arguments`.
  explicit Server(const std::string& program, const std::string& setup = ":", const std::string& arguments = "") {
    const std::string script = "export TERN_AGENT=off; " + setup + " && exec \"$0\" --listen 127.0.0.1:0 " + arguments;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0 || (pid_ = fork()) < 0) throw std::runtime_error("cannot start " + program);
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(ends[1], STDOUT_FILENO);
      execl("/bin/sh", "sh", "-c", script.c_str(), program.c_str(), nullptr);
      _exit(127);
    }
    close(ends[1]);
    FILE* const output = fdopen(ends[0], "r");
    const int fields = std::fscanf(output, "listening on 127.0.0.1:%d", &port_);
    std::fclose(output);
    if (fields != 1) throw std::runtime_error(program + " printed no address");
  }
  Server(const Server&) = delete;
  ~Server() {
    if (!signalled_) terminate();
    int status = -1;
    waitpid(pid_, &status, 0);
    EXPECT_EQ(status, expected_status_);
  }

  pid_t pid() const { return pid_; }
  int port() const { return port_; }
  void terminate() {
    ::kill(pid_, SIGTERM);
    signalled_ = true;
  }
  void kill() {
    ::kill(pid_, SIGKILL);
    expected_status_ = SIGKILL;
  }

 private:
  pid_t pid_ = 0;
  int port_ = 0;
  bool signalled_ = false;
  int expected_status_ = 0;
};

class Peer {
 public:
  explicit Peer(const Server& server) {
    const sockaddr_in address{AF_INET, htons(server.port()), {htonl(INADDR_LOOPBACK)}, {}};
    const timeval timeout{60, 0};
    setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    EXPECT_EQ(connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  Peer(const Peer&) = delete;
  ~Peer() { close(fd_); }

  // A failure shows as a missing reply.
  Peer& send(std::string_view bytes) {
    ::send(fd_, bytes.begin(), bytes.size(), MSG_NOSIGNAL);
    return *this;
  }
  Peer& send_slowly(std::string_view bytes) {
    for (const char& byte : bytes) {
      send({&byte, 1});
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    return *this;
  }

  // Reads until the text ends with `end`, or else until the server closes the connection.
  std::string read(std::string_view end = {}) const {
    std::string text;
    char buffer[1 << 16];
    while (end.empty() || !text.ends_with(end)) {
      const ssize_t count = recv(fd_, buffer, sizeof buffer, 0);
      if (count < 0 && errno == EAGAIN) ADD_FAILURE() << "the server is silent";
      if (count <= 0) break;
      text.append(buffer, count);
    }
    return text;
  }
  bool has_input() const {
    char byte = 0;
    return recv(fd_, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
  }
  // Whether the server has closed the connection, even if input is left to read.
  bool is_dropped() const {
    pollfd watched{fd_, POLLRDHUP, 0};
    return poll(&watched, 1, 0) > 0;
  }

 private:
  int fd_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

}  // namespace tern::example_test
