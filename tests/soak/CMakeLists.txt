# A sanitizer needs the memory, descriptors and threads that these tests take away.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

add_library(exhaustion_scenario OBJECT scenario.cc)
add_library(exhaustion_cases OBJECT exhaustion_test.cc)
foreach(objects IN ITEMS exhaustion_scenario exhaustion_cases)
  target_include_directories(${objects} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${objects} PRIVATE tern::runtime GTest::gtest ${CMAKE_DL_LIBS})
endforeach()
tern_test(exhaustion_test LIBRARIES exhaustion_scenario exhaustion_cases)

add_executable(exhaustion_malloc_test)
target_link_libraries(exhaustion_malloc_test PRIVATE exhaustion_scenario exhaustion_cases tern::malloc GTest::gtest_main)
add_test(NAME Exhaustion.AllHoldWithTernsMalloc COMMAND exhaustion_malloc_test)

if(NOT TARGET example_service OR NOT TARGET tern)
  return()
endif()

tern_test(agent_exhaustion_test agent_exhaustion_test.cc LIBRARIES exhaustion_scenario tern::agent)
add_dependencies(agent_exhaustion_test cache tern)
target_compile_definitions(agent_exhaustion_test PRIVATE
  CACHE_PROGRAM="$<TARGET_FILE:cache>" TERN_PROGRAM="$<TARGET_FILE:tern>")

if(NOT TARGET gateway)
  return()
endif()

add_executable(workshop workshop.cc)
target_include_directories(workshop PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(workshop PRIVATE example_service)
add_custom_target(soak_programs DEPENDS cache gateway http interpreter leaks shop tern tour workshop)

set(soak python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/driver --build ${PROJECT_BINARY_DIR} --seed 1)
add_test(NAME Soak.ShortRunPasses COMMAND ${soak} --minutes 0.15)
set_tests_properties(Soak.ShortRunPasses PROPERTIES TIMEOUT 600)
add_test(NAME Soak.NoticesEachPlantedFault COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/planted_test.py ${PROJECT_BINARY_DIR})
