find_package(OpenSSL REQUIRED)

tern_test(curl_test curl_test.cc LIBRARIES tern::curl OpenSSL::SSL)
target_include_directories(curl_test PRIVATE ${PROJECT_SOURCE_DIR}/adapters/curl/src)
