# Installs Tern, moves the prefix, and builds and runs a project that has nothing else to go by.
function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${WORK})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${WORK}/staged)
set(prefix "${WORK}/moved prefix")
file(RENAME ${WORK}/staged ${prefix})

# A path into the source or build tree would work here and nowhere else.
cmake_path(SET source NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../)
file(GLOB_RECURSE package_files ${prefix}/*.cmake)
foreach(file IN LISTS package_files)
  file(READ ${file} text)
  foreach(tree IN ITEMS ${source} ${BUILD})
    string(FIND "${text}" ${tree} at)
    if(at GREATER_EQUAL 0)
      message(FATAL_ERROR "${file} refers to ${tree}")
    endif()
  endforeach()
endforeach()

set(configure ${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/consumer -B ${WORK}/consumer -G ${GENERATOR}
  -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${FLAGS}
  -DCMAKE_EXE_LINKER_FLAGS=${LINKER_FLAGS} -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=${LTO} -DMALLOC=${MALLOC})

# Without gRPC, the runtime is still found, and asking for the agent fails with the reason.
run(${configure} -DCMAKE_DISABLE_FIND_PACKAGE_gRPC=ON -DAGENT=OFF)
execute_process(COMMAND ${configure} -DAGENT=ON RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
if(status EQUAL 0 OR NOT errors MATCHES "needs gRPC|no component 'agent'")
  message(FATAL_ERROR "asking for the agent without gRPC gave status ${status} and:\n${errors}")
endif()

run(${configure} -DCMAKE_DISABLE_FIND_PACKAGE_gRPC=OFF -DAGENT=${AGENT})
run(${CMAKE_COMMAND} --build ${WORK}/consumer --parallel 1)
run(${CMAKE_CTEST_COMMAND} --test-dir ${WORK}/consumer --output-on-failure --no-tests=error)
file(REMOVE_RECURSE ${WORK})
