tern_test(collector_test pacing/latency_test.cc destroy/lifetime_test.cc mark/marking_test.cc mark/relaxed_test.cc pacing/memory_test.cc mark/objects_test.cc roots/roots_test.cc)
tern_test(footprint_test pacing/footprint_test.cc)
tern_test(pacer_test pacer/goals_test.cc pacer/malloc_growth_test.cc pacer/pacer_test.cc)
add_executable(limit_subject pacing/limit_subject.cc)
target_include_directories(limit_subject PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(limit_subject PRIVATE tern::runtime)
tern_test(limit_test pacing/limit_test.cc)
target_compile_definitions(limit_test PRIVATE LIMIT_SUBJECT="$<TARGET_FILE:limit_subject>")
add_dependencies(limit_test limit_subject)

add_library(destroy_cases OBJECT
  destroy/backlog_test.cc
  destroy/lock_priority_test.cc
  destroy/member_order_test.cc
  destroy/order_test.cc
  destroy/passing_on_test.cc
  destroy/queue_test.cc
  destroy/unwinding_test.cc
  destroy/waiting_test.cc
)
target_include_directories(destroy_cases PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/gc/src)
target_link_libraries(destroy_cases PUBLIC tern::runtime GTest::gmock)
tern_test(destroy_test LIBRARIES destroy_cases)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  tern_test(with_malloc_test pacing/unmanaged_limit_test.cc roots/realloc_test.cc roots/registers_test.cc
    LIBRARIES tern::malloc)
  add_executable(destroy_malloc_test)
  target_link_libraries(destroy_malloc_test PRIVATE destroy_cases tern::malloc GTest::gtest_main)
  gtest_discover_tests(destroy_malloc_test TEST_PREFIX WithMalloc DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES TIMEOUT 180)
endif()

find_package(Boost REQUIRED COMPONENTS context)
tern_test(edges_test roots/closures_test.cc roots/other_stacks_test.cc roots/thread_exit_test.cc
  roots/waiting_threads_test.cc LIBRARIES Boost::context)

add_library(gc_plugin MODULE roots/plugin.cc)
target_link_libraries(gc_plugin PRIVATE tern::plugin)
tern_test(loader_test roots/loader_test.cc LIBRARIES ${CMAKE_DL_LIBS})
tern_host_plugins(loader_test)
target_compile_definitions(loader_test PRIVATE TERN_PLUGIN="$<TARGET_FILE:gc_plugin>")
add_dependencies(loader_test gc_plugin)

tern_test(static_order_test roots/static_order_test.cc)

add_executable(gc_stress stress.cc)
target_link_libraries(gc_stress PRIVATE tern::runtime)
add_test(NAME Stress.VerifiedMarkingMissesNothing COMMAND gc_stress 5 1)
add_test(NAME Stress.TheInlineBarrierMissesNothing COMMAND gc_stress 5 2)
add_test(NAME Stress.FailsWithoutTheBarrier COMMAND gc_stress 100 3 no-barrier)
set_tests_properties(Stress.VerifiedMarkingMissesNothing Stress.FailsWithoutTheBarrier PROPERTIES
  ENVIRONMENT "GOGC=1;GODEBUG=gccheckmark=1,clobberfree=1" TIMEOUT 180)
# The verifier sends every store to the barrier's slow path, so the fast one needs a run without it.
set_tests_properties(Stress.TheInlineBarrierMissesNothing PROPERTIES ENVIRONMENT "GOGC=1;GODEBUG=clobberfree=1" TIMEOUT 180)
set_tests_properties(Stress.FailsWithoutTheBarrier PROPERTIES
  PASS_REGULAR_EXPRESSION "checkmark found an unmarked object|the graph differs from the model")
tern_test(containers_test collections/function_pool_test.cc collections/map_test.cc collections/sequence_test.cc)

find_package(absl REQUIRED)
tern_test(std_containers_test collections/allocator_test.cc collections/std/lifetime_test.cc
  LIBRARIES absl::btree absl::flat_hash_map absl::inlined_vector absl::node_hash_map Boost::headers)
# Boost's deque adds to a null pointer when it clears one that was moved from.
set_source_files_properties(collections/allocator_test.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=pointer-overflow)
# It replaces operator new, which TSan's library does not allow.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=[^ ]*thread")
  tern_test(text_test collections/std/text_test.cc)
endif()
add_subdirectory(collections/std)
