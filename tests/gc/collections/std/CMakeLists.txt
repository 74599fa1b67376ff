# For the members that C++23 adds to the containers.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 15)
  set(CMAKE_CXX_STANDARD 23)
endif()

# std_program(NAME SOURCE OPTION...): a program that passes if it ends well, with every cycle verified.
function(std_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE tern::runtime)
  target_compile_options(${name} PRIVATE -Wconversion ${ARGN})
  add_test(NAME StdContainers.${name} COMMAND ${name} 1)
  set_tests_properties(StdContainers.${name} PROPERTIES
    ENVIRONMENT "GOGC=1;GODEBUG=gccheckmark=1,clobberfree=1" TIMEOUT 180)
endfunction()

std_program(std_model model.cc -D_GLIBCXX_ASSERTIONS)
std_program(std_model_in_debug_mode model.cc -O0 -D_GLIBCXX_DEBUG -DONE_OF_EACH_FAMILY)
std_program(std_interface interface.cc -O0 -g2)
set_target_properties(std_interface PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)  # gdb must find its variables.
std_program(std_interface_in_debug_mode interface.cc -O0 -D_GLIBCXX_DEBUG)

add_test(NAME StdContainers.GdbPrintsThem
  COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/gdb_test.py $<TARGET_FILE:std_interface> ${CMAKE_CXX_COMPILER})
set_tests_properties(StdContainers.GdbPrintsThem PROPERTIES TIMEOUT 180)
