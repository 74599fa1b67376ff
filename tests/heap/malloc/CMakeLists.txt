add_executable(malloc_sanitized sanitized.cc)
target_link_libraries(malloc_sanitized PRIVATE tern::malloc)
add_test(NAME Malloc.StepsAsideUnderASanitizer COMMAND malloc_sanitized)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[^ ]*(address|thread)")
  return()
endif()
target_compile_options(malloc_sanitized PRIVATE -fsanitize=address)
target_link_options(malloc_sanitized PRIVATE -fsanitize=address)
set_tests_properties(Malloc.StepsAsideUnderASanitizer PROPERTIES ENVIRONMENT "LD_PRELOAD=;ASAN_OPTIONS=detect_leaks=0")

# With malloc's parts but not its entry points, so that nothing else in the process uses them.
tern_unit_test(malloc_parts_test heap block_cache_test.cc shard_test.cc
  "$<FILTER:$<TARGET_OBJECTS:tern_malloc>,EXCLUDE,/(extensions|new_failure|overrides|statistics)[.]cc>")

include_directories(${PROJECT_SOURCE_DIR}/tests)
set(CMAKE_ENABLE_EXPORTS ON) # The tests find tern_malloc_owns with dlsym.
set(library $<TARGET_FILE:tern_malloc_preload>)
set(preload ${CMAKE_COMMAND} -E env LD_PRELOAD=${library})

add_library(malloc_plugin MODULE plugin.cc)
add_library(malloc_cases OBJECT family_test.cc process_test.cc)
target_link_libraries(malloc_cases PUBLIC GTest::gtest_main ${CMAKE_DL_LIBS})
target_compile_definitions(malloc_cases PRIVATE TERN_PLUGIN="${CMAKE_CURRENT_BINARY_DIR}/libmalloc_plugin.so")
target_compile_options(malloc_cases PUBLIC -fsized-deallocation)

tern_test(malloc_test managed_test.cc sampling_test.cc LIBRARIES malloc_cases tern::malloc)
add_dependencies(malloc_test malloc_plugin)

add_executable(malloc_preload_test)
target_link_libraries(malloc_preload_test PRIVATE malloc_cases)
add_dependencies(malloc_preload_test malloc_plugin tern_malloc_preload)
gtest_discover_tests(malloc_preload_test TEST_PREFIX Preloaded DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES TIMEOUT 180 ENVIRONMENT LD_PRELOAD=${library})

# Debian's redis-server, for one, links jemalloc, which has operators of its own.
find_library(TERN_JEMALLOC libjemalloc.so.2)
if(TERN_JEMALLOC)
  add_test(NAME PreloadedMalloc.HidesAnotherAllocator COMMAND ${CMAKE_COMMAND} -E env
    LD_PRELOAD=${library}:${TERN_JEMALLOC} $<TARGET_FILE:malloc_preload_test> --gtest_filter=Malloc.EveryFunction*:New.*)
endif()

add_library(malloc_alone OBJECT alone.cc)
target_link_libraries(malloc_alone PUBLIC ${CMAKE_DL_LIBS})
add_executable(malloc_alone_linked)
target_link_libraries(malloc_alone_linked PRIVATE malloc_alone tern::malloc)
add_executable(malloc_alone_plain)
target_link_libraries(malloc_alone_plain PRIVATE malloc_alone)
set(limited prlimit --as=400000000)
add_test(NAME Malloc.StandsAlone COMMAND ${limited} $<TARGET_FILE:malloc_alone_linked>)
add_test(NAME PreloadedMalloc.StandsAlone COMMAND ${preload} ${limited} $<TARGET_FILE:malloc_alone_plain>)
set_tests_properties(Malloc.StandsAlone PreloadedMalloc.StandsAlone PROPERTIES ENVIRONMENT GODEBUG=mallocthread=0)

if(NOT BUILD_SHARED_LIBS AND NOT TERN_GLIBC_2_34)
  add_executable(malloc_static_refused EXCLUDE_FROM_ALL sanitized.cc)
  target_link_libraries(malloc_static_refused PRIVATE tern::tern -static)
  add_test(NAME Malloc.AStaticLinkSaysThatItNeedsANewerGlibc
    COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target malloc_static_refused)
  set_tests_properties(Malloc.AStaticLinkSaysThatItNeedsANewerGlibc PROPERTIES
    PASS_REGULAR_EXPRESSION tern_needs_glibc_2_34_to_link_with_static)
elseif(NOT BUILD_SHARED_LIBS)
  add_library(malloc_static OBJECT static.cc)
  target_link_libraries(malloc_static PUBLIC tern::runtime)
  set_target_properties(malloc_static PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
  set(TERN_STATIC_LINKERS bfd mold CACHE STRING "Those with which the tests link static programs")
  mark_as_advanced(TERN_STATIC_LINKERS)
  foreach(linker IN LISTS TERN_STATIC_LINKERS)
    add_executable(malloc_static_${linker})
    target_link_libraries(malloc_static_${linker} PRIVATE malloc_static tern::malloc -static -fuse-ld=${linker})
    set_target_properties(malloc_static_${linker} PROPERTIES ENABLE_EXPORTS OFF)
    add_test(NAME Malloc.OwnsAStaticProgramLinkedBy.${linker} COMMAND malloc_static_${linker})
  endforeach()

  # By hand, without the flags that come with the target.
  add_executable(malloc_static_mixed)
  target_link_libraries(malloc_static_mixed PRIVATE malloc_static $<TARGET_FILE:tern_malloc> tern::runtime -static)
  add_dependencies(malloc_static_mixed tern_malloc)
  set_target_properties(malloc_static_mixed PROPERTIES ENABLE_EXPORTS OFF)
  add_test(NAME Malloc.StopsAStaticProgramThatHasGlibcsToo COMMAND malloc_static_mixed)
  set_tests_properties(Malloc.StopsAStaticProgramThatHasGlibcsToo PROPERTIES
    PASS_REGULAR_EXPRESSION "^fatal error: this static program has glibc's malloc beside Tern's")
endif()

add_test(NAME PreloadedNew.ThrowsInALibraryThatACProgramLoaded COMMAND ${preload} /usr/bin/python3 -c
  "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).catches_bad_alloc() - 1)" $<TARGET_FILE:malloc_plugin>)

set(programs redis python git g++)
set(sizes 20000 5000 200 1)
foreach(program size IN ZIP_LISTS programs sizes)
  add_test(NAME PreloadedProgram.${program}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/same_results.sh ${library} ${program} ${size})
  set_tests_properties(PreloadedProgram.${program} PROPERTIES TIMEOUT 180)
endforeach()

if(TERN_AGENT)
  find_package(gRPC CONFIG REQUIRED)
  tern_test(malloc_grpc_test grpc_test.cc LIBRARIES tern::malloc gRPC::grpc++)
endif()
