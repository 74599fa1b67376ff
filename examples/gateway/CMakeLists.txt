find_package(Boost 1.74 CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

set(generated inventory.pb.cc inventory.pb.h inventory.grpc.pb.cc inventory.grpc.pb.h)
list(TRANSFORM generated PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc -I. --cpp_out=${CMAKE_CURRENT_BINARY_DIR} --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> inventory.proto
  DEPENDS inventory.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)

# What the gateway shares with its upstreams.
add_library(gateway_common STATIC https.cc log.cc ${generated})
target_include_directories(gateway_common SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(gateway_common PRIVATE BOOST_BEAST_USE_STD_STRING_VIEW)
target_link_libraries(gateway_common PUBLIC example_service tern::tls tern::grpc PRIVATE Boost::headers)

add_library(gateway_sessions STATIC sessions.cc)
target_include_directories(gateway_sessions PUBLIC ..)
target_link_libraries(gateway_sessions PUBLIC tern::runtime)

add_executable(gateway catalog.cc inventory.cc main.cc)
target_link_libraries(gateway PRIVATE gateway_common gateway_sessions tern::curl absl::synchronization
  nlohmann_json::nlohmann_json)

add_executable(shop shop.cc)
target_link_libraries(shop PRIVATE gateway_common)
