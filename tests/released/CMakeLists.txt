# The last release's examples and their tests, unchanged, against an installed Tern. See scripts/released.sh.
cmake_minimum_required(VERSION 3.25)
project(released CXX)
find_package(tern REQUIRED COMPONENTS agent)
find_package(GTest REQUIRED)
enable_testing()

# The examples' tests declare themselves with this.
function(tern_test name)
  list(REMOVE_ITEM ARGN memory_limit_test.cc)  # It includes a header that was never for users.
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${RELEASE}/tests)
  target_link_libraries(${name} PRIVATE tern::runtime GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_subdirectory(${RELEASE}/examples examples)
add_subdirectory(${RELEASE}/tests/examples tests)
