# The schema, compiled by the protoc that belongs to the gRPC in use. gRPC's package finds its own protobuf.
find_package(gRPC CONFIG REQUIRED)

set(schemas runtime.proto agent.proto dashboard.proto pprof.proto analysis.proto snapshot.proto)
list(TRANSFORM schemas PREPEND tern/v1/)
set(generated tern/v1/agent.grpc.pb.cc tern/v1/agent.grpc.pb.h)
foreach(schema IN LISTS schemas)
  cmake_path(REMOVE_EXTENSION schema)
  list(APPEND generated ${schema}.pb.cc ${schema}.pb.h)
endforeach()
list(TRANSFORM generated PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)

add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc -I. --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${schemas}
  COMMAND protobuf::protoc -I. --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> tern/v1/agent.proto
  DEPENDS ${schemas}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Compiling the schema"
  VERBATIM)

add_library(tern_proto STATIC ${generated})
set_target_properties(tern_proto PROPERTIES EXPORT_NAME proto POSITION_INDEPENDENT_CODE ON)
target_include_directories(tern_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(tern_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf)
