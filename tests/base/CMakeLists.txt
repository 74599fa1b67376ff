tern_test(settings_test container_test.cc settings_test.cc)
tern_test(handshake_test handshake_test.cc)
# Like the runtime's, its actions run in a signal handler that may have interrupted TSan itself.
target_compile_options(handshake_test PRIVATE -fno-sanitize=thread)

add_library(children_cases OBJECT children_test.cc)
target_link_libraries(children_cases PUBLIC tern::runtime GTest::gtest_main)
tern_test(children_test LIBRARIES children_cases)
if(NOT BUILD_SHARED_LIBS AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_executable(children_static_test)
  target_link_libraries(children_static_test PRIVATE children_cases -static)
  add_test(NAME Children.OfAStaticallyLinkedProgram COMMAND children_static_test)
endif()
