// Needs both tern::grpc and gRPC from the link.
#include <tern/grpc.h>

#include <cstdio>

int main() {
  grpc::ClientContext settings;
  tern::rpc::add_metadata(settings, "key", "value");
  std::puts("grpc");
}
