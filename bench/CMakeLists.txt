# The C++ side of the benchmarks. bench/harness builds and runs these; docs/benchmarks.md describes it.

# Where './dev tools' installs packages from conda-forge.
set(cache_home $ENV{XDG_CACHE_HOME})
if(NOT cache_home)
  set(cache_home $ENV{HOME}/.cache)
endif()
set(TERN_PEERS ${cache_home}/tern/peers)

add_library(bench_workload STATIC cpp/workload.cc)
target_include_directories(bench_workload PUBLIC cpp)
target_compile_options(bench_workload PUBLIC -Wno-missing-field-initializers)
target_link_libraries(bench_workload PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# bench_workloads(NAME POLICY SOURCES...): workloads and main(), compiled for one of cpp/policy/.
function(bench_workloads name policy)
  add_library(${name} OBJECT cpp/main.cc ${ARGN})
  target_include_directories(${name} PRIVATE cpp/policy/${policy})
  target_link_libraries(${name} PUBLIC bench_workload)
endfunction()

# bench_program(NAME LIBRARIES...)
function(bench_program name)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

set(owning cpp/programs/parser.cc cpp/trees.cc)
set(sharing ${owning} cpp/programs/persistent_map.cc)
set(cyclic ${sharing} cpp/programs/graph.cc)

bench_workloads(workloads_tern tern ${cyclic} cpp/collector.cc cpp/containers.cc cpp/goroutines.cc cpp/holders.cc
  cpp/blocking.cc cpp/waiting_threads.cc cpp/wake_ups.cc cpp/programs/broker.cc cpp/programs/btree.cc
  cpp/programs/build_graph.cc cpp/programs/documents.cc cpp/programs/string_cache.cc)
target_link_libraries(workloads_tern PUBLIC tern::runtime)
bench_program(bench_tern workloads_tern tern::tern)

# By itself, since its code would count towards every other workload's memory.
bench_workloads(workloads_many_types tern cpp/many_types.cc)
target_link_libraries(workloads_many_types PUBLIC tern::runtime)
bench_program(bench_many_types workloads_many_types tern::tern)

bench_workloads(workloads_boehm boehm ${cyclic})
bench_program(bench_boehm workloads_boehm gc)

bench_workloads(workloads_shared shared ${sharing} cpp/holders.cc)
bench_program(bench_shared_glibc workloads_shared)
bench_program(bench_shared_mimalloc workloads_shared mimalloc)
bench_program(bench_shared_jemalloc workloads_shared jemalloc)

bench_workloads(workloads_unique unique ${owning})
bench_program(bench_unique_mimalloc workloads_unique mimalloc)

# Only the harness builds this one, after installing the library.
add_executable(bench_unique_mimalloc3 EXCLUDE_FROM_ALL cpp/mimalloc3.cc)
target_link_libraries(bench_unique_mimalloc3 PRIVATE workloads_unique ${TERN_PEERS}/lib/libmimalloc.so.3)

# The sources of examples/interpreter, on std::shared_ptr.
if(TARGET interpreter)
  get_target_property(interpreter_sources interpreter SOURCES)
  list(TRANSFORM interpreter_sources PREPEND ${PROJECT_SOURCE_DIR}/examples/)
  add_executable(bench_interpreter_shared_mimalloc ${interpreter_sources} cpp/report_allocator.cc)
  target_include_directories(bench_interpreter_shared_mimalloc PRIVATE ${PROJECT_SOURCE_DIR}/examples)
  target_compile_definitions(bench_interpreter_shared_mimalloc PRIVATE WITH_SHARED_PTR)
  target_link_libraries(bench_interpreter_shared_mimalloc PRIVATE bench_workload mimalloc)
endif()

bench_workloads(workloads_threads unique cpp/blocking.cc)
bench_program(bench_threads workloads_threads)

bench_workloads(workloads_cache_load unique cpp/cache_load.cc)
bench_program(bench_cache_load workloads_cache_load)

find_package(benchmark REQUIRED)
add_executable(bench_micro cpp/micro.cc)
target_link_libraries(bench_micro PRIVATE tern::tern benchmark::benchmark)

add_subdirectory(cpp/malloc)
