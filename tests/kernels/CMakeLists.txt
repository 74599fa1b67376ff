# These need cgroup v2, an old kernel, strict overcommit or gVisor, so only scripts/kernels.sh runs them.
add_executable(kernel_subject EXCLUDE_FROM_ALL subject.cc)
target_link_libraries(kernel_subject PRIVATE tern::tern tern::agent)

add_executable(kernel_test EXCLUDE_FROM_ALL cgroup_test.cc gvisor_test.cc mapping_test.cc)
target_include_directories(kernel_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(kernel_test PRIVATE tern::runtime GTest::gmock GTest::gtest_main)
target_compile_options(kernel_test PRIVATE -O0 -U_FORTIFY_SOURCE)
target_compile_definitions(kernel_test PRIVATE
  SUBJECT_PROGRAM="$<TARGET_FILE:kernel_subject>" TERN_PROGRAM="$<TARGET_FILE:tern>")
add_dependencies(kernel_test kernel_subject tern)
