tern_test(size_class_test pages/size_class_test.cc)
tern_test(page_heap_test pages/page_heap_test.cc)

add_subdirectory(malloc)
