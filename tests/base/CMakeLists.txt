tern_test(settings_test process/limits_test.cc process/settings_test.cc)
tern_test(fault_safe_test os/fault_safe_test.cc os/word_filter_test.cc)
# This check opens a pipe, and one test leaves it no descriptor.
target_compile_options(fault_safe_test PRIVATE -fno-sanitize=vptr)
tern_test(handshake_test threads/handshake_test.cc threads/host_signals_test.cc tracing/stack_walk_test.cc)
# Like the runtime's, its actions run in a signal handler that may have interrupted TSan itself.
target_compile_options(handshake_test PRIVATE -fno-sanitize=thread)

tern_test(symbols_test os/loaded_files_test.cc symbols/symbolizer_test.cc)
# symbols_library(MACRO OPTION...): a build of library.cc, whose path the test has in MACRO.
function(symbols_library macro)
  add_library(symbols_${macro} MODULE symbols/library.cc)
  target_compile_options(symbols_${macro} PRIVATE -O1 -fno-sanitize=all ${ARGN})
  target_link_options(symbols_${macro} PRIVATE -fno-sanitize=all LINKER:--build-id ${ARGN})
  set_target_properties(symbols_${macro} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  target_compile_definitions(symbols_test PRIVATE ${macro}="$<TARGET_FILE:symbols_${macro}>")
  add_dependencies(symbols_test symbols_${macro})
endfunction()
symbols_library(LIBRARY -gdwarf-5)
symbols_library(LIBRARY_OLD_AND_COMPRESSED -gdwarf-4 -gz)
symbols_library(LIBRARY_WITH_DEBUG_FILE -g)
set(library $<TARGET_FILE:symbols_LIBRARY_WITH_DEBUG_FILE>)
add_custom_command(TARGET symbols_LIBRARY_WITH_DEBUG_FILE POST_BUILD
  COMMAND ${CMAKE_OBJCOPY} --only-keep-debug ${library} ${library}.debug
  COMMAND ${CMAKE_OBJCOPY} --strip-all --add-gnu-debuglink=${library}.debug ${library})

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
get_target_property(gtest_type GTest::gtest TYPE)
if(NOT BUILD_SHARED_LIBS AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize" AND TERN_GLIBC_2_34
   AND gtest_type STREQUAL STATIC_LIBRARY)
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
    ${CMAKE_CXX_COMPILER} $<TARGET_OBJECTS:go_host> $<TARGET_FILE:tern::runtime>
    "$<TARGET_PROPERTY:tern_runtime,TERN_LINK_FLAGS>" COMMAND_EXPAND_LISTS)
  set_tests_properties(HostSignals.AGoLibraryRunsClean PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endif()
