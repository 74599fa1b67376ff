#include "tern/grpc.h"

#include <gmock/gmock.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server.h>
#include <grpcpp/support/client_interceptor.h>

#include <cstdio>
#include <future>
#include <latch>

#include "adapters/peers.h"
#include "helpers/fresh_process.h"
#include "words.grpc.pb.h"

#ifdef WITH_AGENT
#include "tern/agent.h"
#endif

namespace tern::test {
namespace {

using grpc::StatusCode;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

constexpr auto kEcho = &Words::Stub::AsyncEcho;
constexpr auto kCount = &Words::Stub::AsyncCount;
constexpr auto kSum = &Words::Stub::AsyncSum;
constexpr auto kChat = &Words::Stub::AsyncChat;

Text text(const std::string& value) {
  Text message;
  message.set_text(value);
  return message;
}

Number number(int64_t value) {
  Number message;
  message.set_value(value);
  return message;
}

std::shared_ptr<grpc::Channel> channel_to(
    const std::string& address,
    const std::shared_ptr<grpc::ChannelCredentials>& credentials = grpc::InsecureChannelCredentials()) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetSslTargetNameOverride("localhost");
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

// A server and a client of it.
struct Pair {
  explicit Pair(const rpc::Handlers& handlers)
      : server(rpc::serve("127.0.0.1:0", grpc::InsecureServerCredentials(), handlers)) {}
  template <typename Handler>
  Pair(std::string_view method, Handler handler) : Pair(rpc::Handlers().add<Words>(method, handler)) {}

  rpc::Server server;
  std::unique_ptr<Words::Stub> stub = Words::NewStub(channel_to(server.address()));
};

void echo(rpc::Call& /*call*/, const Text& request, Text& reply) { reply = request; }

rpc::Handlers ordinary_handlers() {
  rpc::Handlers handlers;
  handlers.add<Words>("Echo", echo);
  handlers.add<Words>("Count", [](rpc::Call&, const Number& limit, rpc::Writer<Text> replies) {
    for (int64_t i = 0; i != limit.value() && replies.write(text(std::to_string(i)));) ++i;
  });
  handlers.add<Words>("Sum", [](rpc::Call&, rpc::Reader<Number> terms, Number& sum) {
    while (const std::optional<Number> term = terms.read()) sum.set_value(sum.value() + term->value());
  });
  handlers.add<Words>("Chat", [](rpc::Call&, rpc::Reader<Text>& requests, const rpc::Writer<Text>& replies) {
    while (const std::optional<Text> request = requests.read()) replies.write(*request);
    return grpc::Status(StatusCode::ABORTED, "goodbye");
  });
  return handlers;
}

// Sends any bytes with gRPC's own client.
grpc::Status call_with_bytes(const std::string& address, const std::string& method, const std::string& request) {
  grpc::ClientContext settings;
  const grpc::Slice bytes(request);
  const grpc::ByteBuffer sent(&bytes, 1);
  grpc::ByteBuffer reply;
  auto status = std::make_shared<std::promise<grpc::Status>>();
  grpc::GenericStub stub(channel_to(address));
  stub.UnaryCall(&settings, method, {}, &sent, &reply, [status](const grpc::Status& got) { status->set_value(got); });
  return status->get_future().get();
}

class Grpc : public testing::Test {
 protected:
  // gRPC opens descriptors that stay when it is first used in each way.
  static void SetUpTestSuite() {
    const Pair pair("Echo", echo);
    ASSERT_TRUE(rpc::call<kEcho>(pair.stub, text("")));
  }
  void SetUp() override {
    ASSERT_TRUE(eventually([] { return num_goroutines() == 0; }));
    no_leaks_.emplace(count_sockets);
  }

 private:
  std::optional<NoLeaks> no_leaks_;
};

TEST_F(Grpc, AUnaryCallRunsItsHandlerOnAGoroutine) {
  const Ptr<std::string> prefix = make<std::string>("hello ");
  const Pair pair("Echo", [prefix](rpc::Call&, const Text& request, Text& reply) {
    EXPECT_NE(goroutine_id(), 0U);
    collect();
    reply.set_text(*prefix + request.text());
  });
  on_both([&] {
    EXPECT_EQ(rpc::call<kEcho>(pair.stub, text("you"))->text(), "hello you");
    EXPECT_EQ(rpc::call<&Words::Stub::PrepareAsyncEcho>(*pair.stub, text("too"))->text(), "hello too");
  });
}

TEST_F(Grpc, EachKindOfStreamWorks) {
  const Pair pair(ordinary_handlers());
  on_both([&] {
    const rpc::ServerStream<Number, Text> counted = rpc::call<kCount>(pair.stub, number(3));
    std::string all;
    while (const std::optional<Text> reply = counted.read()) all += reply->text();
    EXPECT_EQ(all, "012");
    EXPECT_TRUE(counted.finish().ok());
    EXPECT_TRUE(rpc::call<kCount>(pair.stub, number(50)).finish().ok());

    const rpc::ClientStream<Number, Number> summed = rpc::call<kSum>(pair.stub);
    for (int i = 1; i <= 10; ++i) EXPECT_TRUE(summed.write(number(i)));
    EXPECT_EQ(summed.finish()->value(), 55);
    EXPECT_FALSE(summed.write(number(1)));
    EXPECT_EQ(summed.finish()->value(), 55);
    EXPECT_EQ(rpc::call<kSum>(pair.stub).finish()->value(), 0);

    const rpc::BidiStream<Text, Text> chat = rpc::call<kChat>(pair.stub);
    WaitGroup group;
    group.go([&] {
      for (int i = 0; i < 100; ++i) EXPECT_TRUE(chat.write(text(std::string(i * 1000, 'x'))));
      chat.close_write();
    });
    for (size_t i = 0; i < 100; ++i) EXPECT_EQ(chat.read().value().text().size(), i * 1000);
    EXPECT_FALSE(chat.read());
    EXPECT_EQ(chat.finish().error_message(), "goodbye");
  });
}

TEST_F(Grpc, HundredsOfCallsAndHandlersWaitWithoutThreads) {
  constexpr int kCalls = 500;
  const Procs procs(2);
  const Chan<Unit> released(0);
  std::atomic<int> arrived{0};
  const Pair pair("Echo", [&](rpc::Call&, const Text& request, Text& reply) {
    ++arrived;
    released.recv();
    reply = request;
  });
  const ptrdiff_t threads = count_threads();
  WaitGroup group;
  for (int i = 0; i < kCalls; ++i) {
    group.go([&, word = std::to_string(i)] { EXPECT_EQ(rpc::call<kEcho>(pair.stub, text(word))->text(), word); });
  }
  EXPECT_TRUE(eventually([&] { return arrived == kCalls; }));
  EXPECT_TRUE(eventually([&] { return count_threads() < threads + kCalls / 5; }));
  released.close();
}

TEST_F(Grpc, InterceptorsThatWaitForEachOtherDoNotUseUpTheTurnsToStart) {
  struct Meeting : grpc::experimental::ClientInterceptorFactoryInterface {
    explicit Meeting(int count) : arrivals(count) {}
    grpc::experimental::Interceptor* CreateClientInterceptor(grpc::experimental::ClientRpcInfo* /*info*/) override {
      arrivals.arrive_and_wait();
      return nullptr;
    }
    std::latch arrivals;
  };
  const int count = max_procs() + 2;
  std::vector<std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<Meeting>(count));
  const Pair pair("Echo", echo);
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto stub = Words::NewStub(grpc::experimental::CreateCustomChannelWithInterceptors(
      pair.server.address(), grpc::InsecureChannelCredentials(), arguments, std::move(factories)));
  WaitGroup group;
  for (int i = 0; i < count; ++i) group.go([&] { EXPECT_TRUE(rpc::call<kEcho>(stub, text("a"))); });
}

TEST_F(Grpc, TheHandlerGetsTheClientsDeadline) {
  const Chan<std::optional<Time>> deadlines(1);
  const Pair pair("Echo", [&](rpc::Call& call, const Text&, Text&) { deadlines.send(call.context().deadline()); });
  const Context context = Context().with_timeout(1h);
  const CancelGuard guard(context);
  EXPECT_TRUE(rpc::call<kEcho>(pair.stub, text(""), context));
  EXPECT_LT(std::chrono::abs(deadlines.recv()->value() - *context.deadline()), 2 * kPatience);

  grpc::ClientContext sooner;
  sooner.set_deadline(std::chrono::system_clock::now() + 10 * kPatience);
  EXPECT_TRUE(rpc::call<kEcho>(pair.stub, text(""), context, &sooner));
  EXPECT_LT(deadlines.recv()->value(), Clock::now() + 11 * kPatience);

  EXPECT_TRUE(rpc::call<kEcho>(pair.stub, text("")));
  EXPECT_EQ(*deadlines.recv(), std::nullopt);
}

TEST_F(Grpc, CancellationAndDeadlinesPassThroughAHandlerToTheNextServer) {
  const Chan<Unit> started(100), ended(100);
  const Pair back("Echo", [&](rpc::Call& call, const Text&, Text&) {
    started.send({});
    call.context().done().recv();
    ended.send({});
    throw std::system_error(call.context().err());
  });
  const Pair front("Echo", [&](rpc::Call& call, const Text& request, Text& reply) {
    reply = *rpc::call<kEcho>(back.stub, request, call.context());
  });
  const Context context = Context().with_cancel();
  WaitGroup group;
  group.go([&] {
    started.recv();
    context.cancel();
  });
  EXPECT_EQ(rpc::call<kEcho>(front.stub, text(""), context).status().error_code(), StatusCode::CANCELLED);
  ended.recv();
  EXPECT_EQ(rpc::call<kEcho>(front.stub, text(""), context).status().error_code(), StatusCode::CANCELLED);
  EXPECT_EQ(rpc::call<kChat>(front.stub, context).finish().error_code(), StatusCode::CANCELLED);

  for (int i = 0; i < 10; ++i) {
    const Context brief = Context().with_timeout(i * 2ms);
    EXPECT_EQ(rpc::call<kEcho>(front.stub, text(""), brief).status().error_code(), StatusCode::DEADLINE_EXCEEDED);
  }
  EXPECT_TRUE(eventually([&] { return num_goroutines() == 0; }));
}

TEST_F(Grpc, AStreamThatIsDroppedOrCancelledEndsItsHandler) {
  const Pair pair(ordinary_handlers());
  EXPECT_TRUE(rpc::call<kCount>(pair.stub, number(-1)).read());
  EXPECT_TRUE(eventually([&] { return num_goroutines() == 0; }));

  const Context context = Context().with_cancel();
  const auto chat = rpc::call<kChat>(pair.stub, context);
  EXPECT_TRUE(chat.write(text("")) && chat.read());
  context.cancel();
  EXPECT_TRUE(eventually([&] { return num_goroutines() == 0; }));
  EXPECT_FALSE(chat.read());
  EXPECT_EQ(chat.finish().error_code(), StatusCode::CANCELLED);
}

TEST_F(Grpc, AClientThatStallsHoldsAHandlerOnlyUntilItsDeadline) {
  const Pair pair(ordinary_handlers());
  grpc::ClientContext never_reads, never_writes;
  for (auto* settings : {&never_reads, &never_writes}) settings->set_deadline(std::chrono::system_clock::now() + 100ms);
  const auto counted = rpc::call<kCount>(pair.stub, number(-1), {}, &never_reads);
  const auto chat = rpc::call<kChat>(pair.stub, {}, &never_writes);
  EXPECT_FALSE(chat.read());
  EXPECT_TRUE(eventually([&] { return num_goroutines() == 0; }));
  EXPECT_FALSE(counted.finish().ok());
}

TEST_F(Grpc, FinishReadsTheRepliesThatHoldUpAnotherGoroutinesWrite) {
  const Pair pair(ordinary_handlers());
  const auto chat = rpc::call<kChat>(pair.stub);
  std::atomic<int> written{0};
  WaitGroup writer;
  writer.go([&] {
    for (const Text big = text(std::string(1 << 20, 'x')); chat.write(big);) ++written;
  });
  // Until every buffer on the way there and back is full.
  for (int seen = 0; std::exchange(seen, written) != written || seen == 0;) sleep(100ms);
  EXPECT_EQ(chat.finish().error_message(), "goodbye");
  writer.wait();
}

TEST_F(Grpc, AHandlerCanTellACancelledUploadFromAWholeOne) {
  const Chan<Unit> started(1);
  const Chan<bool> was_cancelled(1);
  const Pair pair("Sum", [&](rpc::Call& call, rpc::Reader<Number> terms, Number&) {
    while (terms.read()) started.send({});
    was_cancelled.send(static_cast<bool>(call.context().err()));
  });
  for (int i = 0; i < 200; ++i) {
    const auto upload = rpc::call<kSum>(pair.stub);
    upload.write(number(1));
    started.recv();
    i % 2 == 0 ? upload.cancel() : upload.close_write();
    ASSERT_EQ(was_cancelled.recv(), i % 2 == 0);
  }
}

TEST_F(Grpc, AHandlersReadCanTimeOutAndLosesNothing) {
  const Pair pair("Chat", [&](rpc::Call&, rpc::Reader<Text> requests, rpc::Writer<Text> replies) {
    EXPECT_FALSE(requests.read(Context().with_timeout(5ms)));
    replies.write(text("still there?"));
    replies.write(requests.read().value());
    EXPECT_FALSE(requests.read(Context().with_timeout(5ms)));
  });
  const auto chat = rpc::call<kChat>(pair.stub);
  EXPECT_EQ(chat.read().value().text(), "still there?");
  chat.write(text("yes"));
  EXPECT_EQ(chat.read().value().text(), "yes");
  EXPECT_FALSE(chat.read());
  EXPECT_TRUE(chat.finish().ok());
}

TEST_F(Grpc, MetadataGoesBothWaysAndIsChecked) {
  const Pair pair("Echo", [](rpc::Call& call, const Text&, Text&) {
    EXPECT_FALSE(call.metadata("absent"));
    call.add_header("seen", std::string(call.metadata("request-id").value()));
    call.add_trailer("raw-bin", std::string(call.metadata("raw-bin").value()));
    EXPECT_THROW(call.add_trailer("note", "two\nlines"), std::invalid_argument);
  });
  grpc::ClientContext settings;
  rpc::add_metadata(settings, "request-id", "42");
  rpc::add_metadata(settings, "raw-bin", "\n\xff");
  EXPECT_THROW(rpc::add_metadata(settings, "Request-Id", "42"), std::invalid_argument);
  EXPECT_THROW(rpc::add_metadata(settings, "", "42"), std::invalid_argument);
  EXPECT_THROW(rpc::add_metadata(settings, ":path", "/"), std::invalid_argument);
  EXPECT_THROW(rpc::add_metadata(settings, "id", "caf\xc3\xa9"), std::invalid_argument);
  ASSERT_TRUE(rpc::call<kEcho>(pair.stub, text(""), {}, &settings));
  EXPECT_EQ(settings.GetServerInitialMetadata().find("seen")->second, "42");
  EXPECT_EQ(settings.GetServerTrailingMetadata().find("raw-bin")->second, "\n\xff");
  EXPECT_THROW((void)rpc::call<kEcho>(pair.stub, text(""), {}, &settings), std::invalid_argument);
}

TEST_F(Grpc, WhatAHandlerThrowsBecomesAStatus) {
  const Pair pair("Echo", [](rpc::Call&, const Text& request, Text&) {
    if (request.text() == "status") throw rpc::StatusError(StatusCode::NOT_FOUND, "no such word");
    if (request.text() == "late") throw std::system_error(Error::deadline_exceeded);
    if (request.text() == "error") throw std::runtime_error("secret\nline");
    if (request.text() == "int") throw 1;
    if (request.text() == "ok") throw rpc::StatusError(grpc::Status::OK);
  });
  const auto status_for = [&](const char* word) { return rpc::call<kEcho>(pair.stub, text(word)).status(); };
  EXPECT_EQ(status_for("status").error_code(), StatusCode::NOT_FOUND);
  EXPECT_THAT([&] { *rpc::call<kEcho>(pair.stub, text("status")); },
              ThrowsMessage<rpc::StatusError>(HasSubstr("no such word")));
  EXPECT_EQ(status_for("late").error_code(), StatusCode::DEADLINE_EXCEEDED);
  testing::internal::CaptureStderr();
  const grpc::Status failed = status_for("error");
  EXPECT_EQ(status_for("int").error_code(), StatusCode::INTERNAL);
  EXPECT_EQ(status_for("ok").error_code(), StatusCode::INTERNAL);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(R"(tern.test.Words/Echo threw "secret\nline")"));
  EXPECT_EQ(failed.error_code(), StatusCode::INTERNAL);
  EXPECT_THAT(failed.error_message(), Not(HasSubstr("secret")));
  EXPECT_TRUE(status_for("fine").ok());
}

TEST_F(Grpc, MistakesInSettingUpAreNamed) {
  const auto refuses = [](const char* words) { return ThrowsMessage<std::invalid_argument>(HasSubstr(words)); };
  rpc::Handlers handlers;
  EXPECT_THAT([&] { handlers.add<Words>("Ecko", echo); }, refuses("no gRPC method \"tern.test.Words.Ecko\""));
  EXPECT_THAT([&] { handlers.add<Words>("Chat", echo); }, refuses("is (stream tern.test.Text) returns (stream"));
  EXPECT_THAT([&] { handlers.add<Words>("Echo", echo).add<Words>("Echo", echo); }, refuses("has a handler already"));

  const Pair pair(handlers);
  EXPECT_EQ(rpc::call<kSum>(pair.stub).finish().status().error_code(), StatusCode::UNIMPLEMENTED);
  EXPECT_THAT([&] { (void)rpc::serve(pair.server.address(), grpc::InsecureServerCredentials(), handlers); },
              ThrowsMessage<std::runtime_error>(HasSubstr(pair.server.address())));
}

TEST_F(Grpc, ShutdownLetsCallsFinishAndTakesNoMore) {
  const Chan<Unit> started(1), released(1);
  const Pair pair("Echo", [&](rpc::Call& call, const Text& request, Text& reply) {
    if (request.text() != "slow") return;
    started.send({});
    released.recv();
    reply.set_text(call.context().err() ? "cancelled" : "finished");
  });
  std::atomic<bool> has_stopped{false};
  WaitGroup group;
  group.go([&] { EXPECT_EQ(rpc::call<kEcho>(pair.stub, text("slow"))->text(), "finished"); });
  started.recv();
  group.go([&] {
    pair.server.shutdown();
    has_stopped = true;
  });
  EXPECT_TRUE(eventually([&] { return !rpc::call<kEcho>(pair.stub, text("")); }));
  EXPECT_FALSE(has_stopped);
  released.send({});
}

TEST_F(Grpc, ShutdownLeavesNoCallUnansweredThatComesInAtThatMoment) {
  for (int round = 0; round < 100; ++round) {
    const Pair pair("Echo", echo);
    ASSERT_TRUE(rpc::call<kEcho>(pair.stub, text("")));
    WaitGroup callers;
    for (int i = 0; i < 4; ++i) {
      callers.go([&] {
        while (rpc::call<kEcho>(pair.stub, text(""))) {
        }
      });
    }
    std::this_thread::sleep_for(std::chrono::microseconds(round));
    pair.server.shutdown();
    callers.wait();
  }
}

TEST_F(Grpc, ShutdownWaitsForAHandlerThatOutlastsItsCancelledCall) {
  const Chan<Unit> started(1);
  std::atomic<bool> has_ended{false};
  const Pair pair("Echo", [&](rpc::Call& call, const Text&, Text&) {
    started.send({});
    call.context().done().recv();
    sleep(200ms);
    has_ended = true;
  });
  WaitGroup group;
  group.go([&] { EXPECT_FALSE(rpc::call<kEcho>(pair.stub, text(""))); });
  started.recv();
  pair.server.shutdown(Context().with_timeout(100ms));
  EXPECT_TRUE(has_ended);
}

TEST_F(Grpc, ShutdownCancelsCallsOnceItsContextEnds) {
  const Pair pair(ordinary_handlers());
  const net::Conn silent = *net::dial(pair.server.address());
  const auto unread = rpc::call<kCount>(pair.stub, number(-1));
  const auto idle = rpc::call<kChat>(pair.stub);
  EXPECT_TRUE(unread.read() && idle.write(text("")) && idle.read());
  pair.server.shutdown(Context().with_timeout(20ms));
  EXPECT_FALSE(idle.finish().ok());
  EXPECT_FALSE(unread.finish().ok());
  pair.server.shutdown();
}

TEST_F(Grpc, AServerMayBeDestroyedUnderLoad) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::optional<Pair> pair(std::in_place, ordinary_handlers());
    const std::unique_ptr<Words::Stub> stub = std::move(pair->stub);
    std::atomic<unsigned> answered{0};
    const Loops callers(8, [&](int caller) {
      const std::string word = std::to_string(caller);
      if (const rpc::Result<Text> reply = rpc::call<kEcho>(stub, text(word))) {
        EXPECT_EQ(reply->text(), word);
        ++answered;
      }
      const auto chat = rpc::call<kChat>(stub, Context().with_timeout(caller * 300us));
      if (chat.write(text(word))) chat.read();
    });
    EXPECT_TRUE(eventually([&] { return answered > seed * 10; }));
    pair.reset();
  }
}

TEST_F(Grpc, AServerThatStallsResetsOrSendsGarbageFailsTheCall) {
  const auto code_from = [](const Peer::Script& script, Duration timeout) {
    const Peer peer(script);
    const auto stub = Words::NewStub(channel_to(peer.address()));
    const Context context = Context().with_timeout(timeout);
    const CancelGuard guard(context);
    const StatusCode code = rpc::call<kEcho>(stub, text(""), context).status().error_code();
    EXPECT_EQ(rpc::call<kChat>(stub, context).finish().error_code(), code);
    return code;
  };
  on_both([&] {
    EXPECT_EQ(code_from(stall, 30ms), StatusCode::DEADLINE_EXCEEDED);
    EXPECT_EQ(code_from(reset, kPatience), StatusCode::UNAVAILABLE);
    EXPECT_EQ(code_from(send_garbage, kPatience), StatusCode::UNAVAILABLE);
  });
}

TEST_F(Grpc, AReplyThatIsMissingOrDoesNotParseFailsTheCall) {
  // Answers with a byte that is no message, or with nothing, and then says OK.
  struct Liar final : grpc::CallbackGenericService {
    struct Reactor final : grpc::ServerGenericBidiReactor {
      void OnDone() override { delete this; }
      const grpc::Slice bytes{std::string("\xff")};
      const grpc::ByteBuffer garbage{&bytes, 1};
    };
    grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* /*call*/) override {
      auto* const reactor = new Reactor;
      is_silent ? reactor->Finish({}) : reactor->StartWriteAndFinish(&reactor->garbage, {}, {});
      return reactor;
    }
    std::atomic<bool> is_silent{false};
  } liar;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  const auto server = builder.RegisterCallbackGenericService(&liar).BuildAndStart();
  const auto stub = Words::NewStub(channel_to("127.0.0.1:" + std::to_string(port)));
  EXPECT_THAT(rpc::call<kEcho>(stub, text("")).status().error_message(), HasSubstr("does not parse"));
  EXPECT_THAT(rpc::call<kSum>(stub).finish().status().error_message(), HasSubstr("does not parse"));
  EXPECT_THAT(rpc::call<kCount>(stub, number(1)).finish().error_message(), HasSubstr("does not parse"));
  liar.is_silent = true;
  EXPECT_THAT(rpc::call<kEcho>(stub, text("")).status().error_message(), HasSubstr("no reply"));
  EXPECT_THAT(rpc::call<kSum>(stub).finish().status().error_message(), HasSubstr("no reply"));
}

TEST_F(Grpc, AClientThatSendsGarbageOrVanishesLeavesNothingBehind) {
  const Pair pair(ordinary_handlers());
  ASSERT_TRUE(rpc::call<kEcho>(pair.stub, text("")));
  const NoLeaks no_leaks(count_sockets);
  for (const char* method : {"/tern.test.Words/Echo", "/tern.test.Words/Sum"}) {
    EXPECT_THAT(call_with_bytes(pair.server.address(), method, "\xff").error_message(), HasSubstr("does not parse"));
  }
  send_garbage(*net::dial(pair.server.address()), {});

  const Context connected = Context().with_cancel();
  const Peer relay([&](const net::Conn& client, const Context&) {
    const net::Conn server = *net::dial(pair.server.address());
    reset_on_close(server);
    const auto copy = [&](const net::Conn& from, const net::Conn& to) {
      std::array<char, 4096> buffer;
      while (
          to.write(std::string_view(buffer.data(), from.read(buffer, connected).value_or(0)), connected).value_or(0)) {
      }
    };
    WaitGroup group;
    group.go([&] { copy(client, server); });
    copy(server, client);
  });
  const auto chat = rpc::call<kChat>(Words::NewStub(channel_to(relay.address())));
  EXPECT_TRUE(chat.write(text("")) && chat.read());
  connected.cancel();
  EXPECT_FALSE(chat.read());
  EXPECT_EQ(chat.finish().error_code(), StatusCode::UNAVAILABLE);
  EXPECT_TRUE(rpc::call<kEcho>(pair.stub, text("")));
}

TEST_F(Grpc, ABadCertificateFailsTheCall) {
  const SelfSigned files, others;
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({contents(files.key()), contents(files.certificate())});
  const rpc::Server server = rpc::serve("127.0.0.1:0", grpc::SslServerCredentials(options), ordinary_handlers());
  const auto code_when_trusting = [&](const SelfSigned& authority) {
    const auto credentials = grpc::SslCredentials({contents(authority.certificate()), "", ""});
    return rpc::call<kEcho>(Words::NewStub(channel_to(server.address(), credentials)), text("")).status().error_code();
  };
  const NoLeaks no_leaks(count_sockets);
  EXPECT_EQ(code_when_trusting(files), StatusCode::OK);
  EXPECT_EQ(code_when_trusting(others), StatusCode::UNAVAILABLE);
}

std::string output_of(const std::string& command) {
  FILE* const pipe = popen((command + " 2>&1").c_str(), "r");
  std::string output;
  for (int byte = 0; (byte = fgetc(pipe)) != EOF;) output += static_cast<char>(byte);
  pclose(pipe);
  return output;
}

TEST_F(Grpc, GrpcurlListsAndCallsTheMethods) {
  const std::string tools = "PATH=${XDG_CACHE_HOME:-$HOME/.cache}/tern/peers/bin:$PATH; ";  // Of ./dev test.
  if (output_of(tools + "command -v grpcurl").empty()) GTEST_SKIP() << "needs grpcurl";
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  const rpc::Server server = rpc::serve(builder, ordinary_handlers());
  const auto grpcurl = [&](const std::string& data, const std::string& what) {
    return output_of(tools + "grpcurl -plaintext -d '" + data + "' 127.0.0.1:" + std::to_string(port) + " " + what);
  };
  EXPECT_THAT(grpcurl("", "list"), HasSubstr("tern.test.Words"));
  EXPECT_THAT(grpcurl(R"({"text": "hello"})", "tern.test.Words/Echo"), HasSubstr(R"("text": "hello")"));
  EXPECT_THAT(grpcurl(R"({"value": 40} {"value": 2})", "tern.test.Words/Sum"), HasSubstr(R"("value": "42")"));
  EXPECT_THAT(grpcurl("{}", "tern.test.Words/Chat"), HasSubstr("Code: Aborted"));
}

TEST_F(Grpc, ExitDoesNotWaitForCalls) {
  const FreshProcess fresh;
  const auto exit_meanwhile = [] {
    const Pair& pair = *new Pair(ordinary_handlers());
    const auto chat = rpc::call<kChat>(pair.stub);
    if (chat.write(text("")) && chat.read()) std::exit(3);
  };
  EXPECT_EXIT(run(exit_meanwhile), testing::ExitedWithCode(3), "");
}

#ifdef WITH_AGENT
TEST_F(Grpc, ItLivesBesideTheAgent) {
  const TemporaryDirectory directory;
  const FreshProcess settings({{"TERN_AGENT", ("unix:" + (directory / "agent")).c_str()}});
  std::optional<Agent> agent = *start_agent();
  const auto ask_agent = [&] { return call_with_bytes(agent->address(), "/tern.v1.Agent/Stats", "").error_code(); };
  std::optional<Pair> pair(std::in_place, "Echo", echo);
  EXPECT_EQ(ask_agent(), StatusCode::OK);
  EXPECT_TRUE(rpc::call<kEcho>(pair->stub, text("")));
  EXPECT_EQ(call_with_bytes(pair->server.address(), "/tern.v1.Agent/Stats", "").error_code(),
            StatusCode::UNIMPLEMENTED);

  pair.reset();
  EXPECT_EQ(ask_agent(), StatusCode::OK);
  pair.emplace("Echo", echo);
  agent.reset();
  EXPECT_TRUE(rpc::call<kEcho>(pair->stub, text("")));
}
#endif

}  // namespace
}  // namespace tern::test
