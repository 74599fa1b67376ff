# A sanitizer has a malloc of its own, and cannot share a process with a preloaded one.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

add_executable(corpus_linked linked.cc)
target_link_libraries(corpus_linked PRIVATE tern::agent tern::malloc)

# It knows nothing of Tern, and has no debug information.
add_executable(corpus_plain plain.cc)
target_compile_options(corpus_plain PRIVATE -g0)
target_link_libraries(corpus_plain PRIVATE Threads::Threads)

# The interpreter itself: python3 may be a script, each of whose commands would start an agent.
execute_process(COMMAND python3 -c "import sys; print(sys.executable, end='')" OUTPUT_VARIABLE corpus_python)

add_executable(corpus score.cc)
target_include_directories(corpus PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(corpus PRIVATE tern_analysis tern_client)
add_dependencies(corpus corpus_linked corpus_plain tern_malloc_preload tern_agent_preload)
target_compile_definitions(corpus PRIVATE LINKED="$<TARGET_FILE:corpus_linked>" PLAIN="$<TARGET_FILE:corpus_plain>"
  PRELOAD="$<TARGET_FILE:tern_malloc_preload>" PYTHON="${corpus_python}" SCRIPTS="${CMAKE_CURRENT_SOURCE_DIR}")

add_test(NAME Corpus.ShortFormIsJudgedRight COMMAND corpus --short)
set_tests_properties(Corpus.ShortFormIsJudgedRight PROPERTIES TIMEOUT 180)
