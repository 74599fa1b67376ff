find_package(OpenSSL REQUIRED)

tern_test(curl_test curl_test.cc LIBRARIES tern::curl OpenSSL::SSL)
