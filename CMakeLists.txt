cmake_minimum_required(VERSION 3.25)
# Not project(VERSION), which would also become the version of an enclosing project that states none.
project(tern DESCRIPTION "Go's runtime for C++ services" LANGUAGES CXX)
set(PROJECT_VERSION 0.2.0)
# Releases that share this can use the same compiled objects.
set(abi_version 0.2)

include(CMakeDependentOption)
option(TERN_AGENT "Build tern::agent (needs gRPC)" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(TERN_COMMAND "Build the tern command and its page (needs npm)" ${PROJECT_IS_TOP_LEVEL}
                       TERN_AGENT OFF)
option(TERN_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TERN_BENCHMARKS "Build the benchmarks" OFF)
option(TERN_INSTALL "Add Tern's install rules" ${PROJECT_IS_TOP_LEVEL})
option(TERN_CHECKED "Report use of dead objects, resurrection, Ptrs to unmanaged memory and a damaged heap" OFF)
option(TERN_WERROR "Treat warnings in Tern's own code as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  add_compile_options(-Wall -Wextra $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety> $<$<BOOL:${TERN_WERROR}>:-Werror>)
else()
  include(cmake/Subproject.cmake)
endif()

include(cmake/Runtime.cmake)
include(cmake/tern-plugins.cmake)

add_subdirectory(base)
add_subdirectory(heap)
add_subdirectory(gc)
add_subdirectory(sched)

# What most programs link. Under a sanitizer, tern::malloc steps aside by itself.
add_library(tern_tern INTERFACE)
add_library(tern::tern ALIAS tern_tern)
set_target_properties(tern_tern PROPERTIES EXPORT_NAME tern)
target_link_libraries(tern_tern INTERFACE tern_malloc tern_runtime)

# It has the options TERN_TLS, TERN_CURL and TERN_GRPC.
add_subdirectory(adapters)

if(TERN_AGENT)
  add_subdirectory(support)
  add_subdirectory(proto)
  add_subdirectory(agent)
endif()
if(TERN_COMMAND)
  add_subdirectory(analysis)
  add_subdirectory(cli/client)
  add_subdirectory(dashboards)
  add_subdirectory(cli)
endif()

if(TERN_INSTALL)
  include(cmake/Install.cmake)
endif()
if(TERN_INSTALL AND PROJECT_IS_TOP_LEVEL)
  include(cmake/Deb.cmake)
endif()

if(TERN_EXAMPLES)
  add_subdirectory(examples)
endif()

if(TERN_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
