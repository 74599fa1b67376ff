tern_test(misuse_test alignment_test.cc bounds_test.cc pointer_test.cc)
target_compile_definitions(misuse_test PRIVATE _GLIBCXX_ASSERTIONS)
# Reports take their lines from the debug information. The sanitizer would speak of an unaligned Ptr before Tern does.
target_compile_options(misuse_test PRIVATE -g1 -fno-sanitize=alignment)

tern_test(no_exceptions_test no_exceptions_test.cc)
target_compile_options(no_exceptions_test PRIVATE -fno-exceptions -fno-rtti -fno-sanitize=vptr)

function(compiler_test name script)
  add_test(NAME Misuse.${name}
    COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${CMAKE_CXX_COMPILER}
      "-I$<JOIN:$<TARGET_PROPERTY:tern::runtime,INCLUDE_DIRECTORIES>,;-I>" -I${PROJECT_SOURCE_DIR}/agent/include
    COMMAND_EXPAND_LISTS)
  set_tests_properties(Misuse.${name} PROPERTIES TIMEOUT 180)
endfunction()

compiler_test(TheCompilerSaysWhatToDo compile_test.py)
compiler_test(OnlyTernDeclaresPtr declaration_test.py)
