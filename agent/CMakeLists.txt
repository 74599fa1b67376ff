add_library(tern_agent STATIC
  src/accounting/bookkeeper.cc
  src/accounting/census.cc
  src/accounting/container_memory.cc
  src/accounting/first_cycle.cc
  src/accounting/frame_places.cc
  src/accounting/goroutine_census.cc
  src/accounting/residency.cc
  src/accounting/site_tracker.cc
  src/accounting/survival.cc
  src/agent.cc
  src/loaded_files.cc
  src/malloc_link.cc
  src/profile/go_trace.cc
  src/profile/profile_kind.cc
  src/profile/library.cc
  src/profile/pprof.cc
  src/profile/profiler.cc
  src/profile/symbols.cc
  src/profile/text_formats.cc
  src/profile/trace_writer.cc
  src/recorder.cc
  src/resources.cc
  src/sampler.cc
  src/server.cc
  src/server_settings.cc
  src/snapshot/capture.cc
  src/snapshot/classes.cc
  src/snapshot/description.cc
  src/snapshot/ownership.cc
  src/snapshot/walk.cc
  src/tunables.cc
  src/unix_listener.cc
  src/watch_cursor.cc
)
add_library(tern::agent ALIAS tern_agent)
set_target_properties(tern_agent PROPERTIES EXPORT_NAME agent POSITION_INDEPENDENT_CODE ON)
target_include_directories(tern_agent PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
target_link_libraries(tern_agent PUBLIC tern::runtime PRIVATE tern_proto)
target_link_options(tern_agent INTERFACE ${tern_export_presence})
set_property(SOURCE src/sampler.cc PROPERTY COMPILE_DEFINITIONS TERN_VERSION="${PROJECT_VERSION}")

# What libtern_malloc.so loads from its own directory when TERN_AGENT is set. It exports only its entry.
add_library(tern_agent_preload MODULE src/preload.cc)
target_link_libraries(tern_agent_preload PRIVATE tern_agent)
target_link_options(tern_agent_preload PRIVATE LINKER:--exclude-libs,ALL,-z,nodelete)
set_target_properties(tern_agent_preload PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
