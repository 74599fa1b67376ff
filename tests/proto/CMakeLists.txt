tern_test(proto_test cycle_record_test.cc recording_test.cc LIBRARIES tern_proto)
target_compile_options(proto_test PRIVATE -O0 -U_FORTIFY_SOURCE)
