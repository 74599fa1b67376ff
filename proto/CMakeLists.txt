# The schema, compiled by the protoc that belongs to the gRPC in use. gRPC's package finds its own protobuf.
find_package(gRPC CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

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

add_library(tern_proto STATIC
  ${generated}
  src/cycle_record.cc
  src/presence.cc
  src/profile_kind.cc
  src/recording.cc
)
set_target_properties(tern_proto PROPERTIES EXPORT_NAME proto POSITION_INDEPENDENT_CODE ON)
target_include_directories(tern_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_include_directories(tern_proto PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tern_proto PUBLIC tern_support gRPC::grpc++ protobuf::libprotobuf PRIVATE ZLIB::ZLIB)

# The link option that has a program export the symbol of src/presence.cc.
set(tern_export_presence LINKER:--undefined=tern_agent_is_linked,--export-dynamic-symbol=tern_agent_is_linked
  PARENT_SCOPE)

# The codecs that only the command uses. They are apart so that a service needs neither of their libraries.
if(TERN_COMMAND)
  find_package(nlohmann_json CONFIG REQUIRED)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(libzstd REQUIRED IMPORTED_TARGET libzstd)
  add_library(tern_command_codecs STATIC src/json.cc src/snapshot_file.cc)
  target_link_libraries(tern_command_codecs PUBLIC tern_proto PRIVATE nlohmann_json::nlohmann_json PkgConfig::libzstd)
endif()
