tern_test(size_class_test pages/size_class_test.cc)
tern_test(page_heap_test pages/page_heap_test.cc)
tern_unit_test(free_runs_test heap pages/free_runs_test.cc)
tern_unit_test(managed_heap_test heap managed/shelf_test.cc managed/sweep_test.cc managed/thread_cache_test.cc)
tern_unit_test(slow_sweeper_test heap managed/slow_sweeper_test.cc)

add_subdirectory(malloc)
