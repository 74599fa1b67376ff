# One program, linked with each allocator. The one on glibc also runs under each preload.
add_library(workloads_malloc OBJECT main.cc workloads.cc)
target_link_libraries(workloads_malloc PUBLIC bench_workload)

bench_program(bench_malloc_glibc workloads_malloc)
bench_program(bench_malloc_tern workloads_malloc tern::malloc)
bench_program(bench_malloc_jemalloc workloads_malloc -l:libjemalloc_pic.a)
bench_program(bench_malloc_mimalloc2 workloads_malloc mimalloc)
set_target_properties(bench_malloc_tern bench_malloc_jemalloc PROPERTIES ENABLE_EXPORTS ON)

# Only the harness builds these, after installing the library.
add_executable(bench_malloc_mimalloc3 EXCLUDE_FROM_ALL main.cc workloads.cc ../mimalloc3.cc)
target_compile_definitions(bench_malloc_mimalloc3 PRIVATE BENCH_MIMALLOC3)
target_link_libraries(bench_malloc_mimalloc3 PRIVATE bench_workload ${TERN_PEERS}/lib/libmimalloc.so.3)

add_library(mimalloc3_preload MODULE EXCLUDE_FROM_ALL mimalloc3_preload.cc)
target_compile_options(mimalloc3_preload PRIVATE -fno-plt)
target_link_libraries(mimalloc3_preload PRIVATE ${TERN_PEERS}/lib/libmimalloc.so.3)
set_target_properties(mimalloc3_preload PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
