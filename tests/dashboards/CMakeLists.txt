tern_test(history_test history_test.cc LIBRARIES tern_history)
target_compile_options(history_test PRIVATE -O0 -U_FORTIFY_SOURCE)
target_compile_definitions(history_test PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

# The rest drive real processes and a real browser, from Node's test runner.
add_executable(watched_service watched_service.cc)
target_link_libraries(watched_service PRIVATE tern::agent tern::malloc)
add_executable(random_trace random_trace.cc)
target_include_directories(random_trace PRIVATE ${PROJECT_SOURCE_DIR}/agent/src)
target_link_libraries(random_trace PRIVATE tern::agent)
add_executable(seed_history seed_history.cc)
target_link_libraries(seed_history PRIVATE tern_history)
set(programs
  TEST_SEED_HISTORY=$<TARGET_FILE:seed_history>
  TEST_TERN=$<TARGET_FILE:tern>
  TEST_SERVICE=$<TARGET_FILE:watched_service>
  TEST_RANDOM_TRACE=$<TARGET_FILE:random_trace>
  TEST_PRELOAD=$<TARGET_FILE:tern_malloc_preload>
  TEST_SOURCE=${PROJECT_SOURCE_DIR})

find_program(TERN_NODE node REQUIRED)
set(page ${PROJECT_SOURCE_DIR}/dashboards/page)
set(bundles)
set(suites gctrace serve page verbs profiles metrics formats limits)
if(TARGET leaks)
  list(APPEND suites views)
  list(APPEND programs TEST_LEAKY=$<TARGET_FILE:leaks>)
endif()
foreach(suite IN LISTS suites)
  set(bundle ${CMAKE_CURRENT_BINARY_DIR}/${suite}.test.js)
  list(APPEND bundles ${bundle})
  add_test(NAME Command.${suite} COMMAND ${TERN_NODE} --enable-source-maps ${bundle})
  set_tests_properties(Command.${suite} PROPERTIES TIMEOUT 600 ENVIRONMENT "NODE_PATH=${page}/node_modules;${programs}")
endforeach()

file(GLOB scripts CONFIGURE_DEPENDS *.ts)
add_custom_command(
  OUTPUT ${bundles}
  COMMAND ${TERN_NPM} run -s bundle-tests -- --outdir=${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS tern_page_packages ${scripts}
  WORKING_DIRECTORY ${page}
  COMMENT "Bundling the command's tests"
  VERBATIM)
add_custom_target(command_tests ALL DEPENDS ${bundles} tern watched_service random_trace seed_history tern_agent_preload
  tern_malloc_preload)
if(TARGET leaks)
  add_dependencies(command_tests leaks)
endif()
