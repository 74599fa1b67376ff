find_package(GTest REQUIRED)
include(GoogleTest)

include(CheckCXXSourceCompiles)
check_cxx_source_compiles("#include <features.h>\nstatic_assert(__GLIBC_PREREQ(2, 34));\nint main() {}" TERN_GLIBC_2_34)

# tern_test(NAME SOURCES... [LIBRARIES ...]): a GoogleTest program. CTest runs each test in a process of its own.
function(tern_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE tern::runtime GTest::gmock GTest::gtest_main ${arg_LIBRARIES})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 180)
endfunction()

# tern_unit_test(NAME MODULE SOURCES...): a test of a module's private parts. It does what the runtime does, so it is
# compiled as that is, unseen by these sanitizers.
function(tern_unit_test name module)
  tern_test(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/${module}/src)
  target_compile_options(${name} PRIVATE -fno-sanitize=address,thread)
endfunction()

add_subdirectory(base)

add_subdirectory(heap)

add_subdirectory(gc)

add_subdirectory(sched)

add_subdirectory(adapters)

add_subdirectory(misuse)

if(TERN_EXAMPLES)
  add_subdirectory(examples)
endif()

if(TERN_BENCHMARKS AND TERN_EXAMPLES)
  add_subdirectory(bench)
endif()

add_subdirectory(install)
add_subdirectory(scripts)
if(TERN_AGENT)
  add_subdirectory(support)
  add_subdirectory(proto)
  add_subdirectory(agent)
endif()
if(TERN_AGENT AND TERN_COMMAND)
  include(helpers/NodeTests.cmake)
  add_subdirectory(analysis)
  add_subdirectory(cli)
  add_subdirectory(corpus)
  add_subdirectory(dashboards)
  add_subdirectory(docs)
  add_subdirectory(kernels)
endif()
add_subdirectory(soak)
add_subdirectory(fuzz)
