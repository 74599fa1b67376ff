find_package(gRPC CONFIG REQUIRED)

set(generated words.pb.cc words.pb.h words.grpc.pb.cc words.grpc.pb.h)
list(TRANSFORM generated PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc -I. --cpp_out=${CMAKE_CURRENT_BINARY_DIR} --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> words.proto
  DEPENDS words.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)

tern_test(grpc_test grpc_test.cc ${generated} LIBRARIES tern::grpc gRPC::grpc++_reflection)
target_include_directories(grpc_test SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# These tests wait on sockets; optimising gRPC's templates for them would only slow the build.
target_compile_options(grpc_test PRIVATE -O0 -U_FORTIFY_SOURCE)
if(TERN_AGENT)
  target_link_libraries(grpc_test PRIVATE tern::agent)
  target_compile_definitions(grpc_test PRIVATE WITH_AGENT)
endif()
