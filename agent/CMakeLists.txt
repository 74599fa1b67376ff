find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
find_path(TERN_UTFCPP utf8.h PATH_SUFFIXES utf8cpp REQUIRED)

add_library(tern_agent STATIC
  src/address.cc
  src/agent.cc
  src/census.cc
  src/container.cc
  src/error.cc
  src/file.cc
  src/frames.cc
  src/ledger.cc
  src/loaded_files.cc
  src/malloc_link.cc
  src/presence.cc
  src/profile/go_trace.cc
  src/profile/library.cc
  src/profile/names.cc
  src/profile/pprof.cc
  src/profile/symbols.cc
  src/profile/take.cc
  src/profile/text.cc
  src/profile/trace_writer.cc
  src/recorder.cc
  src/recording.cc
  src/residency.cc
  src/resources.cc
  src/sampler.cc
  src/secrets.cc
  src/server.cc
  src/server_settings.cc
  src/settings.cc
  src/snapshot/describe.cc
  src/snapshot/take.cc
  src/snapshot/walk.cc
  src/socket.cc
  src/text.cc
  src/unix_listener.cc
  src/watch.cc
  src/wire.cc
)
add_library(tern::agent ALIAS tern_agent)
set_target_properties(tern_agent PROPERTIES EXPORT_NAME agent POSITION_INDEPENDENT_CODE ON)
target_include_directories(tern_agent PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
target_link_libraries(tern_agent PUBLIC tern::runtime PRIVATE tern_proto OpenSSL::Crypto ZLIB::ZLIB)
target_include_directories(tern_agent SYSTEM PRIVATE ${TERN_UTFCPP})
target_link_options(tern_agent INTERFACE
  LINKER:--undefined=tern_agent_is_linked,--export-dynamic-symbol=tern_agent_is_linked)
set_property(SOURCE src/sampler.cc PROPERTY COMPILE_DEFINITIONS TERN_VERSION="${PROJECT_VERSION}")

# What libtern_malloc.so loads from its own directory when TERN_AGENT is set. It exports only its entry.
add_library(tern_agent_preload MODULE src/preload.cc)
target_link_libraries(tern_agent_preload PRIVATE tern_agent)
target_link_options(tern_agent_preload PRIVATE LINKER:--exclude-libs,ALL,-z,nodelete)
set_target_properties(tern_agent_preload PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
