add_test(NAME Tour.PrintsEachResult COMMAND tour)
set_tests_properties(Tour.PrintsEachResult PROPERTIES TIMEOUT 180 PASS_REGULAR_EXPRESSION "^\
channel: hello from a goroutine
sum: 500500
barrier: 100 passed together
caught: out of cheese
workers: found 1234
pool: 1000 replies, [1-9] buffer
cycles: [1-9][0-9]* MB allocated, 0 MB left
$")

# Enough for its static data, and too little for malloc's first block.
add_test(NAME Tour.NamesTheLimitThatKeepsItFromStarting COMMAND prlimit --data=18000000 $<TARGET_FILE:tour>)
set_tests_properties(Tour.NamesTheLimitThatKeepsItFromStarting PROPERTIES PASS_REGULAR_EXPRESSION "out of memory.*ulimit -d")

tern_test(examples_test cache_test.cc http_test.cc memory_limit_test.cc)
add_dependencies(examples_test cache http)
target_compile_definitions(examples_test PRIVATE CACHE_PROGRAM="$<TARGET_FILE:cache>" HTTP_PROGRAM="$<TARGET_FILE:http>")

if(TARGET gateway)
  tern_test(gateway_test gateway_test.cc sessions_test.cc LIBRARIES gateway_sessions tern::tls)
  add_dependencies(gateway_test gateway shop)
  target_compile_definitions(gateway_test PRIVATE GATEWAY_PROGRAM="$<TARGET_FILE:gateway>"
    SHOP_PROGRAM="$<TARGET_FILE:shop>" GATEWAY_DIRECTORY="${PROJECT_SOURCE_DIR}/examples/gateway")
endif()

tern_test(interpreter_test interpreter/errors_test.cc interpreter/language_test.cc interpreter/scripts_test.cc)
add_dependencies(interpreter_test interpreter)
target_compile_definitions(interpreter_test PRIVATE
  INTERPRETER_PROGRAM="$<TARGET_FILE:interpreter>" SCRIPTS_DIRECTORY="${PROJECT_SOURCE_DIR}/examples/interpreter/scripts")
