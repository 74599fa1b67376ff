tern_test(size_class_test size_class_test.cc)
tern_test(page_heap_test page_heap_test.cc)
