add_library(tern_agent STATIC
  src/address.cc
  src/agent.cc
  src/error.cc
  src/sampler.cc
  src/secrets.cc
  src/server.cc
  src/socket.cc
  src/text.cc
  src/unix_listener.cc
  src/watch.cc
  src/wire.cc
)
add_library(tern::agent ALIAS tern_agent)
set_target_properties(tern_agent PROPERTIES EXPORT_NAME agent POSITION_INDEPENDENT_CODE ON)
target_include_directories(tern_agent PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tern_agent PUBLIC tern::runtime PRIVATE tern_proto)
set_property(SOURCE src/sampler.cc PROPERTY COMPILE_DEFINITIONS TERN_VERSION="${PROJECT_VERSION}")

install(TARGETS tern_agent EXPORT tern)
# include/tern/agent/ is what the agent shares with the command, and no user needs it.
install(FILES include/tern/agent.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tern)
