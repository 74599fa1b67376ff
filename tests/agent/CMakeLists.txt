find_package(gRPC CONFIG REQUIRED)

tern_test(agent_test agent_test.cc LIBRARIES tern::agent tern_proto gRPC::grpc++_reflection)
# These tests wait on sockets; optimising gRPC's templates for them would only slow the build.
target_compile_options(agent_test PRIVATE -O0 -U_FORTIFY_SOURCE)
tern_test(profile_test profile_test.cc survival_test.cc readings_test.cc LIBRARIES tern::agent tern_proto)
target_include_directories(profile_test PRIVATE ${PROJECT_SOURCE_DIR}/agent/src)
