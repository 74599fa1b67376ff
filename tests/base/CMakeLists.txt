tern_test(settings_test process/limits_test.cc process/settings_test.cc)
tern_test(fault_safe_test os/fault_safe_test.cc os/word_filter_test.cc)
# This check opens a pipe, and one test leaves it no descriptor.
target_compile_options(fault_safe_test PRIVATE -fno-sanitize=vptr)
tern_test(handshake_test threads/handshake_test.cc threads/host_signals_test.cc tracing/stack_walk_test.cc)
# Like the runtime's, its actions run in a signal handler that may have interrupted TSan itself.
target_compile_options(handshake_test PRIVATE -fno-sanitize=thread)

add_library(libc_cases OBJECT libc/children_test.cc libc/locks_test.cc libc/waits_test.cc)
target_include_directories(libc_cases PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(libc_cases PUBLIC tern::runtime GTest::gtest_main)
tern_test(libc_test LIBRARIES libc_cases)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_compile_options(libc_cases PRIVATE -O1 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
  add_executable(libc_guest libc/guest.cc)
  target_link_libraries(libc_guest PRIVATE tern::runtime)
  add_library(libc_preloaded MODULE libc/preloaded.cc)
  add_test(NAME Wrappers.YieldToTheHostsAndForwardToAPreloadedOne COMMAND libc_guest)
  set_tests_properties(Wrappers.YieldToTheHostsAndForwardToAPreloadedOne PROPERTIES
    ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:libc_preloaded>
    PASS_REGULAR_EXPRESSION "^the host's pause\nthe library's usleep\nthe library's system\nthe library's execve\n$")
endif()
if(NOT BUILD_SHARED_LIBS AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_executable(libc_static_test)
  target_link_libraries(libc_static_test PRIVATE libc_cases -static)
  add_test(NAME Wrappers.WorkInAStaticallyLinkedProgram COMMAND libc_static_test)
  set_tests_properties(Wrappers.WorkInAStaticallyLinkedProgram PROPERTIES TIMEOUT 180)
endif()

add_library(go_host OBJECT threads/go_library/host.cc)
target_link_libraries(go_host PRIVATE tern::runtime)
# The script links it, with no flags of the build's.
if(NOT BUILD_SHARED_LIBS AND NOT CMAKE_CXX_FLAGS AND NOT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  add_test(NAME HostSignals.AGoLibraryRunsClean COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/threads/go_library/check.sh
    ${CMAKE_CXX_COMPILER} $<TARGET_OBJECTS:go_host> $<TARGET_FILE:tern::runtime>)
  set_tests_properties(HostSignals.AGoLibraryRunsClean PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endif()
