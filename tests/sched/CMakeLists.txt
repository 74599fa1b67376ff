tern_test(sched_test
  sync/chan_test.cc
  core/blocking_test.cc
  core/goroutine_test.cc
  core/inspection_test.cc
  core/local_test.cc
  core/stack_memory_test.cc
  net/net_test.cc
  net/readiness_test.cc
  net/udp_test.cc
  core/preempt_test.cc
  core/run_queue_test.cc
  core/stress_test.cc
  sync/err_group_test.cc
  sync/semaphore_test.cc
  sync/sync_test.cc
  time/time_test.cc
)
target_include_directories(sched_test PRIVATE ${PROJECT_SOURCE_DIR}/sched/src)
tern_unit_test(timer_heap_test sched time/timer_heap_test.cc)
# It replaces base::now() for steal.cc, which the linker can do only outside a shared runtime.
tern_unit_test(steal_test sched core/steal_test.cc "$<FILTER:$<TARGET_OBJECTS:tern_runtime>,INCLUDE,/steal[.]cc>")
target_link_options(steal_test PRIVATE LINKER:--wrap=_ZN4tern4base3nowEv)
set_target_properties(steal_test PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
# Apart, because it replaces connect.
tern_test(self_connect_test net/self_connect_test.cc)
# Apart, because it replaces syscall.
tern_test(slow_monitor_test core/slow_monitor_test.cc)

find_library(TERN_LIBPQ pq)
find_library(TERN_HIREDIS hiredis)
find_path(TERN_LIBPQ_HEADERS libpq-fe.h PATH_SUFFIXES postgresql)
if(TERN_LIBPQ AND TERN_LIBPQ_HEADERS AND TERN_HIREDIS)
  tern_test(database_test core/database_test.cc LIBRARIES ${TERN_LIBPQ} ${TERN_HIREDIS})
  target_include_directories(database_test SYSTEM PRIVATE ${TERN_LIBPQ_HEADERS} ${CMAKE_CURRENT_BINARY_DIR})
  # It tests the manual's recipe as it is printed.
  set(page ${PROJECT_SOURCE_DIR}/docs/network.md)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} text)
  string(REGEX MATCH "#include <libpq-fe.h>.*namespace pg\n" recipe "${text}")
  file(CONFIGURE OUTPUT libpq_recipe.inc CONTENT "@recipe@" @ONLY)
endif()

# These choose their own sanitizers, and examine crashes that a sanitizer would take over.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

add_executable(sched_scenarios report/scenarios.cc)
target_link_libraries(sched_scenarios PRIVATE tern::runtime)
target_include_directories(sched_scenarios PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/sched/src)
target_compile_options(sched_scenarios PRIVATE -g)

foreach(sanitizer IN ITEMS address thread)
  add_executable(sched_${sanitizer}_sanitized report/sanitized.cc)
  target_link_libraries(sched_${sanitizer}_sanitized PRIVATE tern::runtime)
  target_compile_options(sched_${sanitizer}_sanitized PRIVATE -O1 -fsanitize=${sanitizer})
  target_link_options(sched_${sanitizer}_sanitized PRIVATE -fsanitize=${sanitizer})
endforeach()

tern_test(sched_process_test report/process_test.cc)
add_dependencies(sched_process_test sched_scenarios sched_address_sanitized sched_thread_sanitized)
target_compile_definitions(sched_process_test PRIVATE
  SCENARIOS="$<TARGET_FILE:sched_scenarios>"
  WITH_ASAN="$<TARGET_FILE:sched_address_sanitized>"
  WITH_TSAN="$<TARGET_FILE:sched_thread_sanitized>"
  GDB_SCRIPT="${PROJECT_SOURCE_DIR}/sched/gdb/tern-gdb.py"
)
