tern_test(settings_test process/limits_test.cc process/settings_test.cc)
tern_test(fault_safe_test os/fault_safe_test.cc)
# This check opens a pipe, and one test leaves it no descriptor.
target_compile_options(fault_safe_test PRIVATE -fno-sanitize=vptr)
tern_test(handshake_test threads/handshake_test.cc threads/host_signals_test.cc tracing/stack_walk_test.cc)
# Like the runtime's, its actions run in a signal handler that may have interrupted TSan itself.
target_compile_options(handshake_test PRIVATE -fno-sanitize=thread)

add_library(children_cases OBJECT libc/children_test.cc)
target_link_libraries(children_cases PUBLIC tern::runtime GTest::gtest_main)
tern_test(children_test LIBRARIES children_cases)
if(NOT BUILD_SHARED_LIBS AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_executable(children_static_test)
  target_link_libraries(children_static_test PRIVATE children_cases -static)
  add_test(NAME Children.OfAStaticallyLinkedProgram COMMAND children_static_test)
endif()

add_library(go_host OBJECT threads/go_library/host.cc)
target_link_libraries(go_host PRIVATE tern::runtime)
# The script links it, with no flags of the build's.
if(NOT BUILD_SHARED_LIBS AND NOT CMAKE_CXX_FLAGS AND NOT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  add_test(NAME HostSignals.AGoLibraryRunsClean COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/threads/go_library/check.sh
    ${CMAKE_CXX_COMPILER} $<TARGET_OBJECTS:go_host> $<TARGET_FILE:tern::runtime>)
  set_tests_properties(HostSignals.AGoLibraryRunsClean PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endif()
