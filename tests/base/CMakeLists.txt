tern_test(settings_test container_test.cc settings_test.cc)
