add_executable(watched_service watched_service.cc)
target_link_libraries(watched_service PRIVATE tern::agent tern::malloc)
add_executable(random_trace random_trace.cc)
target_include_directories(random_trace PRIVATE ${PROJECT_SOURCE_DIR}/agent/src)
target_link_libraries(random_trace PRIVATE tern::agent)

tern_node_tests(command_tests SUITES gctrace verbs profiles formats limits
  PROGRAMS TEST_RANDOM_TRACE=random_trace TEST_PRELOAD=tern_malloc_preload)
add_dependencies(command_tests tern_agent_preload)
