// Runs subject.cc as a child process.
#pragma once

#include <fstream>
#include <iterator>
#include <optional>
#include <utility>

#include "examples/server.h"

namespace tern::kernel_test {

constexpr int64_t kMiB = 1 << 20;

// For the kernel's files, which have no size.
inline std::string text_of(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

class Subject {
 public:
  // `launch` is shell code, which ends where the program's name goes.
  explicit Subject(const std::string& launch) {
    const std::string script = "export TERN_AGENT=off; " + launch + " \"$0\"";
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 || (pid_ = fork()) < 0) {
      throw std::runtime_error("cannot start the subject");
    }
    if (pid_ == 0) {
      for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(ends[1], stream);
      execl("/bin/sh", "sh", "-c", script.c_str(), SUBJECT_PROGRAM, nullptr);
      _exit(127);
    }
    close(ends[1]);
    socket_ = ends[0];
  }
  Subject(const Subject&) = delete;
  ~Subject() {
    if (!status_) {
      EXPECT_EQ(finish(), 0) << said;
    }
    close(socket_);
  }

  // Nothing if it ends without an answer.
  std::optional<int64_t> try_to(const std::string& command, int64_t number = 0) {
    const std::string request = command + ' ' + std::to_string(number) + '\n';
    send(socket_, request.data(), request.size(), MSG_NOSIGNAL);
    std::string line;
    for (char byte = 0; read(socket_, &byte, 1) == 1;) {
      line += byte;
      if (byte != '\n') continue;
      if (line.starts_with("= ")) return std::stoll(line.substr(2));
      said += std::exchange(line, {});
    }
    return std::nullopt;
  }

  int64_t ask(const std::string& command, int64_t number = 0) {
    if (const auto answer = try_to(command, number)) return *answer;
    throw std::runtime_error("the subject ended at '" + command + "', with status " + std::to_string(finish()) + ": " +
                             said);
  }

  // Returns its status, as a shell gives it.
  int finish() {
    shutdown(socket_, SHUT_WR);
    if (!status_) waitpid(pid_, &status_.emplace(), 0);
    return WIFEXITED(*status_) ? WEXITSTATUS(*status_) : 128 + WTERMSIG(*status_);
  }

  std::string pid() const { return std::to_string(pid_); }

  std::string said;  // All but its answers.

 private:
  pid_t pid_ = 0;
  int socket_ = -1;
  std::optional<int> status_;
};

}  // namespace tern::kernel_test
