tern_test(support_test cgroup_charge_test.cc machine_test.cc parsing_test.cc type_names_test.cc
  LIBRARIES tern_support tern_proto)
target_compile_options(support_test PRIVATE -O0 -U_FORTIFY_SOURCE)
