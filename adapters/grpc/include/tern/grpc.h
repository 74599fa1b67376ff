// gRPC for goroutines, in namespace tern::rpc. Link tern::grpc. Every call works from a plain thread too.
//
//   rpc::Handlers handlers;
//   handlers.add<Greeter>("Greet", [](rpc::Call& call, const Name& name, Greeting& greeting) { ... });
//   rpc::Server server = rpc::serve("127.0.0.1:0", grpc::InsecureServerCredentials(), handlers);
//
//   auto stub = Greeter::NewStub(grpc::CreateChannel(server.address(), grpc::InsecureChannelCredentials()));
//   rpc::Result<Greeting> greeting = rpc::call<&Greeter::Stub::AsyncGreet>(stub, name, context);
#pragma once

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "tern/grpc/client.h"
#include "tern/grpc/result.h"
#include "tern/grpc/server.h"
