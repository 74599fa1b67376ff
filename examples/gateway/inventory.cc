#include "gateway/inventory.h"

#include <absl/synchronization/mutex.h>
#include <tern/grpc.h>

#include "gateway/files.h"
#include "gateway/log.h"
#include "inventory.grpc.pb.h"

namespace gateway {
namespace {

std::shared_ptr<grpc::ChannelCredentials> credentials_for(const std::string& url, const std::string& roots_file) {
  if (url.starts_with("http://")) return grpc::InsecureChannelCredentials();
  grpc::SslCredentialsOptions options;
  if (!roots_file.empty()) options.pem_root_certs = read_file(roots_file);
  return grpc::SslCredentials(options);
}

}  // namespace

struct Inventory::Channel {
  std::unique_ptr<shop::Inventory::Stub> stub;
};

Inventory::Inventory(const std::string& url, const std::string& roots_file) {
  const auto credentials = credentials_for(url, roots_file);
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);  // Or after an outage calls fail for two more minutes.
  // These three cost every call time and memory. Debian's Abseil looks for deadlocks even in an optimised program.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const auto channel = grpc::CreateCustomChannel(url.substr(url.find("://") + 3), credentials, arguments);
  channel_ = std::make_unique<Channel>(Channel{shop::Inventory::NewStub(channel)});
}

Inventory::~Inventory() = default;

int64_t Inventory::stock(const std::string& product, const tern::Context& context) const {
  shop::StockRequest request;
  request.set_product(product);
  grpc::ClientContext settings;
  tern::rpc::add_metadata(settings, "x-request-id", *request_id);
  const auto reply =
      tern::rpc::call<&shop::Inventory::Stub::AsyncGetStock>(channel_->stub, request, context, &settings);
  if (reply.status().error_code() == grpc::DEADLINE_EXCEEDED) throw std::system_error(tern::Error::deadline_exceeded);
  return reply->count();
}

}  // namespace gateway
