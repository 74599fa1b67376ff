# gRPC's package finds the Abseil that it was built with.
find_package(gRPC CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_path(TERN_UTFCPP utf8.h PATH_SUFFIXES utf8cpp REQUIRED)

add_library(tern_support STATIC
  src/address.cc
  src/cgroup_charge.cc
  src/display.cc
  src/doorman.cc
  src/error.cc
  src/file.cc
  src/frames.cc
  src/machine.cc
  src/notify.cc
  src/secrets.cc
  src/socket.cc
  src/text.cc
  src/type_names.cc
)
set_target_properties(tern_support PROPERTIES EXPORT_NAME support POSITION_INDEPENDENT_CODE ON)
target_include_directories(tern_support PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(tern_support SYSTEM PRIVATE ${TERN_UTFCPP})
target_link_libraries(tern_support PUBLIC $<BUILD_INTERFACE:tern_pure_headers>
  PRIVATE absl::strings absl::time OpenSSL::Crypto)
# In a service, this code and its callers may run on a goroutine's stack.
target_compile_options(tern_support PUBLIC $<BUILD_INTERFACE:-fstack-clash-protection>)
