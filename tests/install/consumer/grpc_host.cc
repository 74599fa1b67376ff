// A service with a gRPC server of its own. Both servers must answer, each with only its own services.
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <tern/agent.h>

#include <future>
#include <string>

#include "job.h"

namespace {

grpc::StatusCode check_health(const std::string& address) {
  grpc::GenericStub stub(grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
  grpc::ClientContext context;
  const grpc::Slice empty;
  const grpc::ByteBuffer request(&empty, 1);
  grpc::ByteBuffer response;
  std::promise<grpc::StatusCode> code;
  stub.UnaryCall(&context, "/grpc.health.v1.Health/Check", {}, &request, &response,
                 [&](const grpc::Status& status) { code.set_value(status.error_code()); });
  return tern::blocking([&] { return code.get_future().get(); });
}

}  // namespace

int main() {
  grpc::EnableDefaultHealthCheckService(true);
  const std::string address = "unix:host.sock";
  grpc::CallbackGenericService service;
  const auto server = grpc::ServerBuilder()
                          .RegisterCallbackGenericService(&service)
                          .AddListeningPort(address, grpc::InsecureServerCredentials())
                          .BuildAndStart();
  require(server != nullptr, "the host's server starts");

  return tern::run([&] {
    {
      const auto agent = tern::start_agent();
      require(static_cast<bool>(agent), "the agent starts");
      do_job();
      require(check_health(address) == grpc::OK, "the host's server answers beside the agent");
      require(check_health(agent->address()) == grpc::UNIMPLEMENTED, "the agent has none of the host's services");
      report_and_wait("two servers");
    }
    require(check_health(address) == grpc::OK, "the host's server outlives the agent");
  });
}
