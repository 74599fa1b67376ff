tern_test(misuse_test pointer_test.cc)

add_test(NAME Misuse.TheCompilerSaysWhatToDo
  COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/compile_test.py ${CMAKE_CXX_COMPILER}
    "-I$<JOIN:$<TARGET_PROPERTY:tern::runtime,INCLUDE_DIRECTORIES>,;-I>" -I${PROJECT_SOURCE_DIR}/agent/include
  COMMAND_EXPAND_LISTS)
set_tests_properties(Misuse.TheCompilerSaysWhatToDo PROPERTIES TIMEOUT 180)
