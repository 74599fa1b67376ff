# The samples are built as a reader builds them: outside this project, against an installed Tern.
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
add_test(NAME Docs.Install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
set_tests_properties(Docs.Install PROPERTIES FIXTURES_SETUP docs_prefix)

# Debian's own Python is the one that has Debian's Markdown and YAML parsers.
foreach(part text commands programs)
  add_test(NAME Docs.${part} COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${part}_test.py)
  set_tests_properties(Docs.${part} PROPERTIES TIMEOUT 600 FIXTURES_REQUIRED docs_prefix ENVIRONMENT
    "DOCS_PREFIX=${prefix};CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${CMAKE_CXX_FLAGS};LDFLAGS=${CMAKE_EXE_LINKER_FLAGS}")
endforeach()
