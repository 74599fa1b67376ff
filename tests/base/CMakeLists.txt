tern_test(settings_test container_test.cc settings_test.cc)
tern_test(handshake_test handshake_test.cc)
tern_test(children_test children_test.cc)
