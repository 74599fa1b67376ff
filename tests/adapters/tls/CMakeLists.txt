tern_test(tls_test beast_test.cc handshake_test.cc stream_test.cc LIBRARIES tern::tls)
