find_package(gRPC CONFIG REQUIRED)

tern_adapter(grpc
  DESCRIPTION "gRPC calls that park a goroutine, and handlers that run as goroutines"
  SOURCES src/client.cc src/server.cc
  LIBRARIES gRPC::grpc++ protobuf::libprotobuf
  PKG_CONFIG grpc++ protobuf)
