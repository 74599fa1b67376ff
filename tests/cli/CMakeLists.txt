add_executable(watched_service watched_service.cc)
target_link_libraries(watched_service PRIVATE tern::agent tern::malloc)
add_executable(random_trace random_trace.cc)
target_include_directories(random_trace PRIVATE ${PROJECT_SOURCE_DIR}/agent/src)
target_link_libraries(random_trace PRIVATE tern::agent)

# One program, three ways: linked, with and without debug information, and for the preload.
foreach(name site_subject site_subject_release site_subject_plain)
  add_executable(${name} site_subject.cc)
  target_compile_options(${name} PRIVATE -O2 $<IF:$<STREQUAL:${name},site_subject_release>,-g0,-g2>)
endforeach()
foreach(name site_subject site_subject_release)
  target_link_libraries(${name} PRIVATE tern::agent tern::malloc)
  target_compile_definitions(${name} PRIVATE TERN_LINKED)
endforeach()

tern_node_tests(command_tests SUITES gctrace verbs profiles formats limits sites run
  PROGRAMS TEST_RANDOM_TRACE=random_trace TEST_PRELOAD=tern_malloc_preload
    TEST_SITES=site_subject TEST_SITES_RELEASE=site_subject_release TEST_SITES_PLAIN=site_subject_plain)
add_dependencies(command_tests tern_agent_preload)
