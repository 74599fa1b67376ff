# One program, which runs under each allocator's preload.
add_executable(bench_malloc main.cc workloads.cc)
target_link_libraries(bench_malloc PRIVATE bench_workload)

# Only the harness builds this, after installing the library.
add_library(mimalloc3_preload MODULE EXCLUDE_FROM_ALL mimalloc3_preload.cc)
target_compile_options(mimalloc3_preload PRIVATE -fno-plt)
target_link_libraries(mimalloc3_preload PRIVATE ${TERN_PEERS}/lib/libmimalloc.so.3)
set_target_properties(mimalloc3_preload PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
