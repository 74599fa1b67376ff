#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <gtest/gtest.h>

#include <future>

#include "heap/malloc/support.h"

namespace tern::test {
namespace {

class Echo : public grpc::CallbackGenericService {
  class Call : public grpc::ServerGenericBidiReactor {
   public:
    Call() { StartRead(&message_); }
    void OnReadDone(bool /*ok*/) override { StartWriteAndFinish(&message_, {}, grpc::Status::OK); }
    void OnDone() override { delete this; }

   private:
    grpc::ByteBuffer message_;
  };

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* /*context*/) override {
    return new Call;
  }
};

TEST(MallocBesideGrpc, MessagesOfEverySizeComeBackWhole) {
  Echo echo;
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .RegisterCallbackGenericService(&echo)
                          .BuildAndStart();
  ASSERT_TRUE(is_terns(server.get()));
  grpc::ChannelArguments direct;
  direct.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  grpc::GenericStub stub(
      grpc::CreateCustomChannel("ipv4:127.0.0.1:" + std::to_string(port), grpc::InsecureChannelCredentials(), direct));
  for (size_t size = 1; size < 2 * kMiB; size += size / 16 + 1) {
    const grpc::Slice sent(std::string(size, static_cast<char>(size)));
    const grpc::ByteBuffer request(&sent, 1);
    grpc::ByteBuffer reply;
    grpc::ClientContext context;
    const auto done = std::make_shared<std::promise<grpc::Status>>();
    stub.UnaryCall(&context, "/test/Echo", {}, &request, &reply, [done](const grpc::Status& s) { done->set_value(s); });
    ASSERT_TRUE(done->get_future().get().ok());
    grpc::Slice received;
    ASSERT_TRUE(reply.DumpToSingleSlice(&received).ok());
    ASSERT_EQ(received.size(), size);
    ASSERT_TRUE(holds(received.begin(), size, size));
  }
}

}  // namespace
}  // namespace tern::test
