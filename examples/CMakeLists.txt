add_executable(tour tour/tour.cc)
target_link_libraries(tour PRIVATE tern::tern)

add_library(example_service STATIC common/flags.cc common/service.cc)
target_include_directories(example_service PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(example_service PUBLIC tern::tern)
if(TARGET tern::agent)
  target_link_libraries(example_service PRIVATE tern::agent)
  target_compile_definitions(example_service PRIVATE WITH_AGENT)
endif()

add_library(example_allowance STATIC common/allowance.cc)
target_include_directories(example_allowance PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(example_allowance PUBLIC tern::runtime)

add_library(cache_server STATIC cache/commands.cc cache/list.cc cache/protocol.cc cache/store.cc)
target_link_libraries(cache_server PUBLIC example_allowance)
add_executable(cache cache/main.cc)
target_link_libraries(cache PRIVATE cache_server example_service)

find_library(HTTP_PARSER_LIBRARY http_parser REQUIRED)
add_executable(http http/main.cc http/server.cc)
target_link_libraries(http PRIVATE example_allowance example_service ${HTTP_PARSER_LIBRARY})

if(TARGET tern::tls AND TARGET tern::curl AND TARGET tern::grpc)
  add_subdirectory(gateway)
endif()

add_executable(interpreter
  interpreter/interpreter.cc interpreter/lexer.cc interpreter/main.cc interpreter/natives.cc interpreter/parser.cc
  interpreter/value.cc)
target_include_directories(interpreter PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(interpreter PRIVATE tern::tern)
# GCC gives one function an empty cold part. mold 1.10 indexes its unwind entry, which can hide the next function's
# from a throw.
target_link_options(interpreter PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fuse-ld=bfd>)

if(TARGET tern::agent)
  add_executable(leaks leaks/leaks.cc)
  target_link_libraries(leaks PRIVATE tern::tern tern::agent)
  target_compile_options(leaks PRIVATE -g2)  # For the names of members.
endif()
