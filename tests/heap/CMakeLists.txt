tern_test(size_class_test size_class_test.cc)
