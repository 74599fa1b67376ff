#include "tern/curl.h"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <netdb.h>
#include <openssl/ssl.h>

#include <cmath>
#include <memory>
#include <random>
#include <semaphore>

#include "adapters/peers.h"
#include "batching.h"
#include "helpers/fresh_process.h"

namespace {

constexpr std::string_view kHangingName = "hangs.invalid";
std::counting_semaphore<> lookups_started(0);
std::counting_semaphore<> lookups_released(0);

}  // namespace

// A resolver that hangs for one name.
extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** found) {
  if (name == nullptr || name != kHangingName) {
    return reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"))(name, service, hints, found);
  }
  lookups_started.release();
  lookups_released.acquire();
  return EAI_NONAME;
}

namespace tern::test {
namespace {

using testing::AnyOf;

// A handle whose callbacks are closures.
class Easy {
 public:
  explicit Easy(const std::string& url) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROXY, "");
    on_data([this](std::string_view data) { body += data; });
  }
  Easy(const Peer& peer, const std::string& path = "/") : Easy("http://" + peer.address() + path) {}

  operator CURL*() const { return handle_.get(); }

  template <typename Value>
  void set(CURLoption option, Value value) {
    ASSERT_EQ(curl_easy_setopt(handle_.get(), option, value), CURLE_OK);
  }

  void on_data(std::function<void(std::string_view)> callback) {
    on_data_ = std::move(callback);
    set(CURLOPT_WRITEDATA, &on_data_);
    set(CURLOPT_WRITEFUNCTION, &call_with_data);
  }

  void on_header(std::function<void(std::string_view)> callback) {
    on_header_ = std::move(callback);
    set(CURLOPT_HEADERDATA, &on_header_);
    set(CURLOPT_HEADERFUNCTION, &call_with_data);
  }

  // It returns whether to go on.
  void on_progress(std::function<bool()> callback) {
    on_progress_ = std::move(callback);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFODATA, this);
    set(
        CURLOPT_XFERINFOFUNCTION, +[](void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
          return static_cast<Easy*>(self)->on_progress_() ? 0 : 1;
        });
  }

  std::string body;

 private:
  static size_t call_with_data(char* data, size_t /*one*/, size_t size, void* callback) {
    (*static_cast<std::function<void(std::string_view)>*>(callback))({data, size});
    return size;
  }

  std::function<void(std::string_view)> on_data_;
  std::function<void(std::string_view)> on_header_;
  std::function<bool()> on_progress_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
};

// The path of the next request, which has no body. Empty at the end of the stream.
std::string next_path(const net::Conn& conn, const Context& context) {
  std::string head;
  for (std::array<char, 1024> buffer; !head.ends_with("\r\n\r\n");) {
    const size_t size = conn.read(buffer, context).value_or(0);
    if (size == 0) return "";
    head.append(buffer.data(), size);
  }
  const size_t start = head.find(' ') + 1;
  return head.substr(start, head.find(' ', start) - start);
}

std::string head_for(size_t size) { return "HTTP/1.1 200 OK\r\nContent-Length: " + std::to_string(size) + "\r\n\r\n"; }

constexpr size_t kLargeBody = 4 << 20;

// Answers with the path, apart from a few.
void serve_paths(const net::Conn& conn, const Context& context) {
  for (std::string path; !(path = next_path(conn, context)).empty();) {
    if (path == "/stall") return stall(conn, context);
    if (path == "/reset") return reset_on_close(conn);
    if (path == "/garbage") return send_garbage(conn, context);
    if (path == "/half") {
      if (conn.write(head_for(8) + "half", context)) stall(conn, context);
      return;
    }
    if (path == "/close") {
      (void)conn.write("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + path, context);
      return;
    }
    const std::string body = path == "/large" ? std::string(kLargeBody, 'x') : path;
    if (!conn.write(head_for(body.size()) + body, context) || path == "/last") return;
  }
}

class Curl : public testing::Test {
 protected:
  // After a first transfer, which opens the descriptors that stay.
  static void SetUpTestSuite() {
    const Peer peer(serve_paths);
    ASSERT_TRUE(curl::perform(Easy(peer)));
    curl::close_idle_connections();
  }
  void SetUp() override {
    ASSERT_TRUE(eventually([] { return num_goroutines() == 0; }));
    no_leaks_.emplace();
  }
  void TearDown() override { curl::close_idle_connections(); }

 private:
  std::optional<NoLeaks> no_leaks_;
};

// What holds for both perform and fetch.
class Transfer : public Curl, public testing::WithParamInterface<bool> {
 protected:
  static std::error_code transfer(Easy& easy, const Context& context = {}) {
    if (!GetParam()) return curl::perform(easy, context).error();
    const Result<curl::Response> response = curl::fetch(easy, context);
    if (response) easy.body += response->body;
    return response.error();
  }
};

INSTANTIATE_TEST_SUITE_P(Curl, Transfer, testing::Bool(), [](auto& info) { return info.param ? "Fetch" : "Perform"; });

TEST_P(Transfer, NewHandlesReuseAConnectionToEachHost) {
  const Peer first(serve_paths), second(serve_paths);
  on_both([&] {
    for (int i = 0; i < 10; ++i) {
      Easy easy(i % 2 == 0 ? first : second, "/" + std::to_string(i));
      EXPECT_EQ(transfer(easy), std::error_code());
      EXPECT_EQ(easy.body, "/" + std::to_string(i));
    }
  });
  EXPECT_EQ(first.accepted(), 1);
  EXPECT_EQ(second.accepted(), 1);
  curl::close_idle_connections();
  EXPECT_TRUE(eventually([&] { return first.open() + second.open() == 0; }));
}

TEST_P(Transfer, AConnectionThatTheServerClosedIsReplaced) {
  const Peer peer(serve_paths);
  Easy easy(peer, "/last");
  for (int i = 0; i < 20; ++i) ASSERT_EQ(transfer(easy), std::error_code());
  EXPECT_EQ(peer.accepted(), 20);
}

TEST_P(Transfer, HundredsWaitWithoutThreadsAndKeepTheirConnections) {
  constexpr int kCount = 200;
  const Procs procs(2);
  const Chan<Unit> arrived(kCount), released(kCount);
  const Peer peer([&](const net::Conn& conn, const Context& context) {
    for (std::string path; !(path = next_path(conn, context)).empty();) {
      arrived.send({});
      released.recv();
      conn.write(head_for(path.size()) + path).value();
    }
  });
  for (int wave = 0; wave < 3; ++wave) {
    WaitGroup group;
    for (int i = 0; i < kCount; ++i) {
      group.go([&, path = "/" + std::to_string(i)] {
        Easy easy(peer, path);
        EXPECT_EQ(transfer(easy), std::error_code());
        EXPECT_EQ(easy.body, path);
      });
    }
    for (int i = 0; i < kCount; ++i) arrived.recv();
    await_status("select", kCount);
    EXPECT_TRUE(eventually([] { return count_threads() < 25; }));
    for (int i = 0; i < kCount; ++i) released.send({});
  }
  EXPECT_LT(peer.accepted(), kCount + 32);
}

TEST_P(Transfer, AStalledPeerMeetsTheDeadline) {
  const Peer peer(serve_paths);
  on_both([&] {
    const NoLeaks no_leaks;
    Easy easy(peer, "/stall");
    EXPECT_EQ(transfer(easy, Context().with_timeout(20ms)), Error::deadline_exceeded);
  });
}

TEST_P(Transfer, CurlsOwnTimeoutWorks) {
  const Peer peer(serve_paths);
  Easy easy(peer, "/stall");
  easy.set(CURLOPT_TIMEOUT_MS, 30L);
  const std::error_code error = transfer(easy);
  EXPECT_EQ(error, curl::error(CURLE_OPERATION_TIMEDOUT));
  EXPECT_EQ(error, std::errc::timed_out);
  EXPECT_EQ(error.message(), curl_easy_strerror(CURLE_OPERATION_TIMEDOUT));
}

TEST_P(Transfer, CancellingInTheMiddleHangsUpAndLeavesTheHandleUsable) {
  const Peer peer(serve_paths);
  const Context context = Context().with_cancel();
  Easy easy(peer, "/half");
  easy.on_header([&](std::string_view) { go([context] { context.cancel(); }); });
  EXPECT_EQ(transfer(easy, context), Error::canceled);
  EXPECT_TRUE(eventually([&] { return peer.open() == 0; }));

  easy.set(CURLOPT_URL, ("http://" + peer.address() + "/again").c_str());
  EXPECT_EQ(transfer(easy, context), Error::canceled);
  EXPECT_EQ(peer.accepted(), 1);
  EXPECT_EQ(transfer(easy), std::error_code());
  EXPECT_THAT(easy.body, testing::EndsWith("/again"));
}

TEST_P(Transfer, CancellingDoesNotWaitForANameLookup) {
  const Context context = Context().with_cancel();
  WaitGroup group;
  group.go([&] {
    lookups_started.acquire();
    context.cancel();
  });
  Easy easy("http://" + std::string(kHangingName));
  EXPECT_EQ(transfer(easy, context), Error::canceled);
  lookups_released.release();
}

TEST_P(Transfer, AResetGarbageOrARefusalIsAnErrorAndLeavesNothingOpen) {
  const Peer peer(serve_paths);
  const NoLeaks no_leaks;
  Easy was_reset(peer, "/reset"), got_garbage(peer, "/garbage"), refused("http://" + Peer(stall).address());
  EXPECT_EQ(transfer(was_reset), curl::error(CURLE_RECV_ERROR));
  EXPECT_THAT(transfer(got_garbage),
              AnyOf(curl::error(CURLE_UNSUPPORTED_PROTOCOL), curl::error(CURLE_WEIRD_SERVER_REPLY)));
  EXPECT_EQ(transfer(refused), curl::error(CURLE_COULDNT_CONNECT));
}

TEST_P(Transfer, AnUploadToAPeerThatLeavesRaisesNoSignal) {
  const Peer peer([](const net::Conn&, const Context&) {});
  const std::string upload(kLargeBody * 4, 'x');
  Easy easy(peer);
  easy.set(CURLOPT_POSTFIELDS, upload.c_str());
  on_both([&] { EXPECT_NE(transfer(easy), std::error_code()); });
}

TEST_P(Transfer, ABadCertificateIsAnErrorEvenBesideATrustedConnection) {
  const SelfSigned files, others;
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> settings(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  ASSERT_EQ(SSL_CTX_use_certificate_chain_file(settings.get(), files.certificate().c_str()), 1);
  ASSERT_EQ(SSL_CTX_use_PrivateKey_file(settings.get(), files.key().c_str(), SSL_FILETYPE_PEM), 1);
  const Peer peer([&](const net::Conn& conn, const Context& context) {
    const std::unique_ptr<SSL, decltype(&SSL_free)> ssl(SSL_new(settings.get()), SSL_free);
    SSL_set_fd(ssl.get(), conn.fd());
    SSL_set_accept_state(ssl.get());
    const std::string reply = head_for(6) + "secret";
    for (std::array<char, 4096> buffer;;) {
      if (SSL_read(ssl.get(), buffer.data(), buffer.size()) > 0) {
        SSL_write(ssl.get(), reply.data(), static_cast<int>(reply.size()));
      } else if (!SSL_want_read(ssl.get()) || !net::wait_fd(conn.fd(), net::Io::read, context)) {
        return;
      }
    }
  });
  const std::string port = peer.address().substr(peer.address().rfind(':'));
  Easy trusting("https://localhost" + port), doubting("https://localhost" + port), misnamed("https://127.0.0.1" + port);
  trusting.set(CURLOPT_CAINFO, files.certificate().c_str());
  doubting.set(CURLOPT_CAINFO, others.certificate().c_str());
  misnamed.set(CURLOPT_CAINFO, files.certificate().c_str());
  EXPECT_EQ(transfer(trusting), std::error_code());
  EXPECT_EQ(trusting.body, "secret");
  EXPECT_EQ(transfer(doubting), curl::error(CURLE_PEER_FAILED_VERIFICATION));
  EXPECT_EQ(transfer(misnamed), curl::error(CURLE_PEER_FAILED_VERIFICATION));
}

// Connections come and go in many multi handles at once, so descriptors' numbers change hands all the time.
TEST_P(Transfer, EachOfAMixOfGoodAndBadTransfersGetsItsOwnOutcome) {
  const Peer peer(serve_paths);
  WaitGroup group;
  for (unsigned seed = 0; seed < 48; ++seed) {
    group.go([&, seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 25; ++i) {
        const std::string own = "/" + std::to_string(random());
        const std::array<std::string, 7> paths = {own, own, "/close", "/reset", "/garbage", "/stall", "/half"};
        const size_t choice = random() % paths.size();
        Easy easy(peer, paths[choice]);
        const Context context = Context().with_timeout(choice >= 5 ? random() % 3000 * 1us : kPatience);
        const CancelGuard guard(context);
        const std::error_code error = transfer(easy, context);
        EXPECT_EQ(error == Error::deadline_exceeded, choice >= 5) << paths[choice] << ": " << error.message();
        EXPECT_EQ(!error && easy.body == paths[choice], choice < 3) << paths[choice] << ": " << error.message();
      }
    });
  }
}

TEST_P(Transfer, ExitDoesNotWaitForTransfers) {
  const FreshProcess fresh;
  const auto exit_meanwhile = [] {
    const Peer& peer = *new Peer(serve_paths);
    for (const char* path : {"/stall", "/quick", "/reset"}) {
      go([&peer, path, fetches = GetParam()] {
        for (Easy easy(peer, path);;) (void)(fetches ? curl::fetch(easy).error() : curl::perform(easy).error());
      });
    }
    if (eventually([&] { return peer.accepted() > 10; })) std::exit(3);
  };
  EXPECT_EXIT(exit_meanwhile(), testing::ExitedWithCode(3), "");
}

TEST_F(Curl, CallbacksRunOnTheCallersGoroutineAndMayUseManagedMemory) {
  const Peer peer(serve_paths);
  run([&] {
    const uint64_t caller = goroutine_id();
    std::vector<Ptr<std::string>> pieces;
    Easy easy(peer, "/large");
    easy.on_data([&](std::string_view data) {
      EXPECT_EQ(goroutine_id(), caller);
      pieces.push_back(make<std::string>(data));
      if (pieces.size() % 100 == 1) collect();
    });
    ASSERT_TRUE(curl::perform(easy));
    std::string body;
    for (const Ptr<std::string>& piece : pieces) body += *piece;
    EXPECT_TRUE(body == std::string(kLargeBody, 'x'));
  });
}

TEST_F(Curl, ACallbackThatWaitsHoldsUpNoOtherTransfer) {
  const Peer peer(serve_paths);
  const std::array streams = {Chan<size_t>(0), Chan<size_t>(0), Chan<size_t>(0)};
  WaitGroup group;
  for (const Chan<size_t>& stream : streams) {
    group.go([&] {
      Easy easy(peer, "/large");
      easy.on_data([&](std::string_view data) { stream.send(data.size()); });
      EXPECT_TRUE(curl::perform(easy));
      stream.close();
    });
  }
  await_status("chan send", 3);
  for (const Chan<size_t>& stream : streams) {
    size_t total = 0;
    for (const size_t size : stream) total += size;
    EXPECT_EQ(total, kLargeBody);
  }
}

TEST_F(Curl, ACallbackMayMakeATransferWithAnotherHandleButNotItsOwn) {
  const Peer peer(serve_paths);
  Easy outer(peer, "/outer"), inner(peer, "/inner");
  outer.on_data([&](std::string_view) {
    EXPECT_TRUE(curl::perform(inner));
    EXPECT_EQ(curl::perform(outer).error(), std::errc::operation_in_progress);
  });
  EXPECT_TRUE(curl::perform(outer));
  EXPECT_EQ(inner.body, "/inner");
  EXPECT_EQ(curl::perform(nullptr).error(), curl::error(CURLE_BAD_FUNCTION_ARGUMENT));
}

TEST_F(Curl, WhatACallbackThrowsComesOutOfPerform) {
  const Peer peer(serve_paths);
  const auto fail = [](std::string_view) { throw std::range_error("from a callback"); };
  on_both([&] {
    const NoLeaks no_leaks;
    Easy in_body(peer, "/large"), in_header(peer), in_progress(peer);
    in_body.on_data(fail);
    in_header.on_header(fail);
    in_progress.on_header([&](std::string_view) { in_progress.on_progress([&] { return fail(""), true; }); });
    for (Easy* easy : {&in_body, &in_header, &in_progress}) {
      EXPECT_THROW((void)curl::perform(*easy), std::range_error);
    }

    size_t total = 0;
    in_body.on_data([&](std::string_view data) { total += data.size(); });
    EXPECT_TRUE(curl::perform(in_body));
    EXPECT_EQ(total, kLargeBody);
    curl::close_idle_connections();
  });
}

TEST_F(Curl, ACallbackThatThrowsInAFetchFailsItsNeighboursAndNoLaterFetch) {
  const Peer peer(serve_paths);
  WaitGroup group;
  group.go([&] { EXPECT_EQ(curl::fetch(Easy(peer, "/stall")).error(), curl::error(CURLE_ABORTED_BY_CALLBACK)); });
  await_status("select");
  Easy easy(peer);
  easy.on_header([](std::string_view) { throw 1; });
  EXPECT_EQ(curl::fetch(easy).error(), curl::error(CURLE_ABORTED_BY_CALLBACK));
  EXPECT_EQ(curl::fetch(Easy(peer, "/later"))->body, "/later");
}

TEST_F(Curl, TheProgressCallbackCanResumeAPausedTransfer) {
  const Peer peer(serve_paths);
  Easy easy(peer, "/paused");
  std::optional<Time> paused_at;
  easy.on_header([&](std::string_view line) {
    if (line == "\r\n" && curl_easy_pause(easy, CURLPAUSE_ALL) == CURLE_OK) paused_at = Clock::now();
  });
  easy.on_progress([&] {
    if (paused_at && Clock::now() > *paused_at + 500ms) curl_easy_pause(easy, CURLPAUSE_CONT);
    return true;
  });
  EXPECT_TRUE(curl::perform(easy, Context().with_timeout(kPatience)));
  EXPECT_TRUE(paused_at);
  EXPECT_EQ(easy.body, "/paused");
}

TEST_F(Curl, FetchGivesTheStatusAndLimitsTheBody) {
  const Peer peer(serve_paths);
  const Easy easy(peer, "/large");
  const Result<curl::Response> whole = curl::fetch(easy, {}, kLargeBody);
  EXPECT_EQ(whole->status, 200);
  EXPECT_EQ(whole->body.size(), kLargeBody);
  EXPECT_EQ(curl::fetch(easy, {}, kLargeBody - 1).error(), curl::error(CURLE_FILESIZE_EXCEEDED));
}

TEST_F(Curl, ManyHostsDoNotEachKeepDescriptors) {
  const Peer peer(serve_paths);
  const ptrdiff_t before = count_descriptors();
  for (int i = 0; i < 400; ++i) {
    Easy easy("http://user" + std::to_string(i) + "@" + peer.address());
    ASSERT_TRUE(curl::perform(easy));
  }
  // Three for each of 128 multi handles, and the peer's ends.
  EXPECT_TRUE(eventually([&] { return count_descriptors() - before <= 4 * 128; }));
}

// Replies arrive at the rate that Little's law gives for each number of waiters and time of waiting.
TEST(Batching, DelaysRepliesByAboutAHundredthOfTheirWait) {
  for (const size_t waiters : {200, 2000, 50'000}) {
    for (const double wait : {5e6, 50e6, 2e9}) {
      curl::Batching batching;
      double due = 0, paused = 0;
      constexpr int kLooks = 1000;
      for (int look = 0; look < kLooks; ++look) {
        const double events = std::floor(due);
        const std::optional<Duration> pause = batching.pause_after(static_cast<size_t>(events), waiters);
        const double nanos = pause ? static_cast<double>(pause->nanos()) : 0;
        ASSERT_LE(nanos, 1e6);
        due += (pause ? nanos * static_cast<double>(waiters) / wait : 1) - events;
        paused += nanos;
      }
      EXPECT_LT(paused / kLooks, wait / 50) << waiters << " wait for " << wait;
      EXPECT_GT(paused / kLooks, std::min(wait / 200, 5e5)) << waiters << " wait for " << wait;
    }
  }
}

TEST(Batching, StopsForFewWaitersAndWhenNothingComes) {
  curl::Batching batching;
  EXPECT_FALSE(batching.pause_after(50, 199));
  int pauses = 0;
  while (pauses < 100 && batching.pause_after(0, 2000)) ++pauses;
  EXPECT_LT(pauses, 20);
}

TEST_F(Curl, ADeadlockAfterATransferIsReported) {
  const FreshProcess fresh;
  const auto transfer_and_hang = [] {
    {
      const Peer peer(serve_paths);
      curl::perform(Easy(peer)).value();
    }
    curl::close_idle_connections();
    Chan<int>(0).recv();
  };
  if (base::has_tsan()) GTEST_SKIP() << "its thread hides every deadlock";
  EXPECT_EXIT(run(transfer_and_hang), testing::ExitedWithCode(2), "all goroutines are asleep");
}

}  // namespace
}  // namespace tern::test
