// Certificates, and peers that misbehave, for the gateway's tests.
#pragma once

#include <tern/tern.h>

#include <array>
#include <filesystem>
#include <functional>

#include "examples/server.h"

namespace tern::example_test {

// A folder with NAME.pem and NAME.key for each of these, all self-signed. trusted.pem holds the first two.
class Certificates {
 public:
  Certificates() {
    if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error("cannot make " + folder_);
    make("good", "IP:127.0.0.1");
    make("misnamed", "DNS:elsewhere.test");
    make("unknown", "IP:127.0.0.1");
    shell("cd '" + folder_ + "' && cat good.pem misnamed.pem > trusted.pem");
  }
  Certificates(const Certificates&) = delete;
  ~Certificates() { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::string enter() const { return "cd '" + folder_ + "'"; }

 private:
  void make(const std::string& name, const std::string& host) const {
    const Finished made = shell(enter() + " && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc" +
                                " -subj /CN=" + name + " -addext subjectAltName=" + host + " -out " + name +
                                ".pem -keyout " + name + ".key");
    if (made.status != 0) throw std::runtime_error(made.output);
  }

  std::string folder_ = testing::TempDir() + "gateway-XXXXXX";
};

// Makes the close of `conn` a reset.
inline void reset_on_close(const net::Conn& conn) {
  const linger at_once{1, 0};
  setsockopt(conn.fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

// Reads until the text contains `end`, or else to the end of the stream.
inline std::string read_until(const auto& stream, std::string_view end = {}) {
  stream.set_read_deadline(Clock::now() + std::chrono::minutes(1));
  std::string text;
  std::array<char, 4096> buffer;
  while (end.empty() || text.find(end) == text.npos) {
    const Result<size_t> count = stream.read(buffer);
    EXPECT_NE(count.error(), Error::deadline_exceeded) << "the server is silent";
    if (count.value_or(0) == 0) break;
    text.append(buffer.data(), *count);
  }
  return text;
}

// Answers whatever comes with `reply`, and then resets the connection or leaves it open.
class FaultyUpstream {
 public:
  enum class Then : bool { stalls, resets };

  FaultyUpstream(std::string reply, Then then) : reply_(std::move(reply)), then_(then) {
    group_.go([this] {
      while (Result<net::Conn> accepted = listener_.accept(running_)) {
        group_.go([this, conn = std::move(*accepted)] { answer(conn); });
      }
    });
  }

  std::string url() const { return "http://" + listener_.address(); }

 private:
  void answer(const net::Conn& conn) const {
    std::array<char, 4096> buffer;
    reset_on_close(conn);
    while (conn.read(buffer, running_).value_or(0) > 0 && conn.write(reply_, running_) && then_ == Then::stalls) {
    }
  }

  const std::string reply_;
  const Then then_;
  const net::Listener listener_ = *net::listen("127.0.0.1:0");
  const Context running_ = Context().with_cancel();
  WaitGroup group_;
  const CancelGuard stop_{running_};
};

}  // namespace tern::example_test
