add_test(NAME Install.AConsumerBuildsAndRunsFromAMovedPrefix
  COMMAND ${CMAKE_COMMAND}
    -DBUILD=${PROJECT_BINARY_DIR} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/work -DGENERATOR=${CMAKE_GENERATOR}
    -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS} -DLINKER_FLAGS=${CMAKE_EXE_LINKER_FLAGS}
    -DLTO=${CMAKE_INTERPROCEDURAL_OPTIMIZATION} -DAGENT=$<TARGET_EXISTS:tern::agent> -DMALLOC=$<TARGET_EXISTS:tern::malloc>
    -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
set_tests_properties(Install.AConsumerBuildsAndRunsFromAMovedPrefix PROPERTIES TIMEOUT 600)

# Never built here. It gives the linter the flags for the consumer's sources.
add_library(install_consumer OBJECT EXCLUDE_FROM_ALL consumer/program.cc consumer/with_agent.cc)
target_link_libraries(install_consumer PRIVATE tern::runtime $<TARGET_NAME_IF_EXISTS:tern::agent>)
